//! The copies and steps that complete a plugin which has every limit that a vendor's library may.

use std::sync::Arc;

use se_conformance::Suite;
use se_core::plugin::PluginInfo;
use se_core::{Complex32, DType, Error, Executor, Result, Slice, Stream};
use se_fft::FftKind;
use se_fft::plugin::{FftInput, FftOperands, FftPlugin, FftProblem, PlannedFft, registry};

const ALIGNMENT: usize = 32;

/// The host's plugin, but it does not scale, demands alignment, and needs its own Hermitian spectrum.
struct Limited;

struct LimitedPlan(FftProblem, Box<dyn PlannedFft>);

// SAFETY: the host's plugin does the work.
unsafe impl FftPlugin for Limited {
    fn plan(&self, executor: &Executor, problem: &FftProblem) -> Result<Box<dyn PlannedFft>> {
        if problem.scale != 1.0 {
            return Err(Error::unsupported("it does not scale"));
        }
        let host = registry().chain(executor)?.get(executor, "cpu")?;
        Ok(Box::new(LimitedPlan(*problem, host.plan(executor, problem)?)))
    }
}

impl LimitedPlan {
    fn assert_hermitian(&self, stream: &Stream, spectrum: Slice<'_, u8>) -> Result<()> {
        let values = stream.download(spectrum.cast::<Complex32>()?)?;
        let [batches, (nx, x), (ny, y), (_, step)] = self.0.input.dimensions();
        let length = self.0.output.dimensions()[3].0;
        for plane in [0, length / 2 * (1 - length % 2)] {
            for at in 0..batches.0 * nx * ny {
                let (first, i, j) =
                    (at / (nx * ny) * batches.1 + plane * step, at / ny % nx, at % ny);
                let mirror = values[first + (nx - i) % nx * x + (ny - j) % ny * y];
                assert_eq!(values[first + i * x + j * y], mirror.conj());
            }
        }
        Ok(())
    }
}

// SAFETY: as for the plugin.
unsafe impl PlannedFft for LimitedPlan {
    fn algorithm(&self) -> &'static str {
        "limited"
    }

    fn workspace_bytes(&self) -> usize {
        self.1.workspace_bytes()
    }

    fn alignment(&self) -> usize {
        ALIGNMENT
    }

    fn consumes_input(&self) -> bool {
        self.0.kind.is_inverse()
    }

    unsafe fn run(&self, stream: &Stream, mut operands: FftOperands<'_>) -> Result<()> {
        let input = match &mut operands.input {
            FftInput::Kept(input) => (!self.consumes_input()).then_some(*input).unwrap(),
            FftInput::Consumed(input) => input.as_slice(),
            _ => operands.output.as_slice(),
        };
        assert!(input.is_aligned(ALIGNMENT) && operands.output.as_slice().is_aligned(ALIGNMENT));
        assert!(
            operands
                .workspace
                .as_ref()
                .is_none_or(|workspace| workspace.as_slice().is_aligned(256))
        );
        if self.0.kind == FftKind::RealInverse && self.0.input.dtype() == DType::C64 {
            self.assert_hermitian(stream, input)?;
        }
        // SAFETY: the same contract.
        unsafe { self.1.run(stream, operands) }
    }
}

#[test]
fn a_plugin_with_a_vendors_limits_gives_every_result() {
    se_portable::register();
    registry().register(PluginInfo::new("limited").with_priority(200), |_| Ok(Arc::new(Limited)));
    let suite = Suite::new(0, || Ok(se_host::new_platform(1)));
    let report =
        suite.with_filters(["fft::any_layout", "fft::transforms_in", "fft::an_input"]).run(|_| {});
    assert_eq!((report.passed(), report.cases().len()), (3, 3), "{report}");
}
