//! What `se-dnn` does around its plugins: it finishes what one can't fuse, holds algorithms to the
//! options, and keeps warm calls off the heap.
//!
//! Plugins are added for the whole process, so these tests have one of their own.

#[path = "../../se-host/tests/runtime/heap.rs"]
mod heap;

use std::sync::Arc;

use se_conformance::Suite;
use se_core::plugin::PluginInfo;
use se_core::{Autotuner, DeviceOptions, ErrorKind, Executor, Result, Stream};
use se_dnn::plugin::{ConvolutionProblem, DnnPlugin, Operands, Planned, registry};
use se_dnn::{
    ActivationMode, Attention, BatchNorm, BinaryOp, Convolution, ConvolutionAlgorithm,
    ConvolutionDirection, ConvolutionExtras, ConvolutionOptions, ConvolutionPlan, Dnn, Elementwise,
    LayerNorm, PackedConvolutionPlan, Pooling, PoolingMode, Softmax, TensorLayout,
};

/// The batch for which [`Plain`] also offers a wrong algorithm. No conformance case has it.
const TRAP: usize = 5;

/// Like some vendors' libraries, it fuses nothing. The portable plugin makes its sums.
struct Plain;

fn portable(executor: &Executor) -> Result<Arc<dyn DnnPlugin>> {
    registry().chain(executor)?.get(executor, se_portable::NAME)
}

// SAFETY: its plans are the portable plugin's, or do nothing.
unsafe impl DnnPlugin for Plain {
    fn convolution_algorithms(
        &self,
        executor: &Executor,
        problem: &ConvolutionProblem,
    ) -> Result<Vec<ConvolutionAlgorithm>> {
        let mut all = portable(executor)?.convolution_algorithms(executor, problem)?;
        all.truncate(usize::from(!problem.is_fused()));
        if problem.batch == TRAP {
            all.insert(0, ConvolutionAlgorithm::new("idle").with_determinism(false));
        }
        Ok(all)
    }

    fn plan_convolution(
        &self,
        executor: &Executor,
        problem: &ConvolutionProblem,
        algorithm: &str,
    ) -> Result<Box<dyn Planned>> {
        assert!(!problem.is_fused());
        match algorithm {
            "idle" => Ok(Box::new(Idle)),
            _ => portable(executor)?.plan_convolution(executor, problem, algorithm),
        }
    }
}

/// The fastest algorithm there could be.
struct Idle;

// SAFETY: it does no work.
unsafe impl Planned for Idle {
    fn algorithm(&self) -> &'static str {
        "idle"
    }

    unsafe fn run(&self, _: &Stream, _: Operands<'_>) -> Result<()> {
        Ok(())
    }
}

fn register() {
    se_portable::register();
    registry().register(PluginInfo::new("plain").with_priority(1000), |_| Ok(Arc::new(Plain)));
}

fn open(plugins: &[&str]) -> Result<Executor> {
    register();
    let options = DeviceOptions::new().with_plugins("dnn", plugins.iter().copied());
    se_host::new_platform(1).executor_with(0, &options)
}

fn layer(batch: usize) -> Convolution {
    Convolution::new(TensorLayout::channels_last([batch, 8, 8, 8]), TensorLayout::new([8, 8, 3, 3]))
        .with_padding([1])
}

#[test]
fn what_a_plugin_cannot_fuse_becomes_a_second_step() -> Result<()> {
    let executor = open(&["plain", "portable"])?;
    let plan = ConvolutionPlan::new(&executor, &layer(1).with_side_input(1.0))?;
    let algorithm = plan.algorithm().unwrap();
    assert_eq!((algorithm.plugin(), algorithm.is_fused()), ("plain", false));
    assert_eq!(plan.workspace_bytes(), plan.result_len() * size_of::<f32>());

    let cases =
        ["::scale_side_input", "::a_packed_filter", "::the_other_layers", "::calls_without"];
    let filters = cases.map(|case| format!("convolution{case}"));
    let report = Suite::new(0, || Ok(se_host::new_platform(1))).with_filters(filters).run(|_| {});
    assert_eq!(report.passed(), cases.len(), "{report}");
    Ok(())
}

#[test]
fn an_algorithm_that_is_not_deterministic_is_passed_over_on_request() -> Result<()> {
    let (executor, steady) =
        (open(&["plain", "portable"])?, ConvolutionOptions::new().deterministic());
    let taken = |options: &ConvolutionOptions| {
        let plan = ConvolutionPlan::new_with(&executor, &layer(TRAP), options);
        plan.map(|plan| plan.algorithm().unwrap().to_string())
    };
    assert_eq!(taken(&ConvolutionOptions::new())?, "plain (idle)");
    assert_eq!(taken(&steady)?, "plain (implicit-gemm)");
    let error = taken(&steady.with_algorithm("idle")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.message().contains("plain (idle) is not deterministic"), "{error}");
    Ok(())
}

#[test]
fn tuning_rejects_an_algorithm_whose_result_is_wrong() -> Result<()> {
    let (executor, any) = (open(&["plain", "portable"])?, ConvolutionOptions::new());
    let timings = layer(TRAP).profile(&executor, &any)?;
    let rejected: Vec<_> = timings.iter().filter(|timing| timing.time.is_err()).collect();
    assert_eq!(Vec::from_iter(rejected.iter().map(|timing| timing.algorithm.name())), ["idle"]);
    let tuned = layer(TRAP).autotune(&executor, &any, &Autotuner::new())?;
    assert!(tuned.algorithm().is_some_and(|name| name != "idle"), "{tuned:?}");
    Ok(())
}

#[test]
fn warm_calls_allocate_nothing_on_the_heap() -> Result<()> {
    for plugins in [["cpu", "portable"], ["portable", "cpu"]] {
        let stream = open(&plugins)?.stream()?;
        let (x, mut y) = (stream.alloc::<f32>(4096)?, stream.alloc::<f32>(4096)?);
        let (mut first, mut second) = (stream.alloc::<f32>(8)?, stream.alloc::<f32>(8)?);
        let (fused, layout) =
            (layer(1).with_bias().with_activation(ActivationMode::Relu), layer(1).input());
        let packed = PackedConvolutionPlan::new(&stream, &fused, &ConvolutionOptions::new(), &x)?;
        let gradient = layer(8).with_direction(ConvolutionDirection::BackwardFilter);
        let (pooling, norm) = (Pooling::new(PoolingMode::Max, layout, [2]), BatchNorm::new(layout));
        let mut allocations = Vec::with_capacity(20);
        for step in 1..=20 {
            let before = heap::allocations();
            packed.run_with(&stream, &x, &mut y, ConvolutionExtras::new().with_bias(&x))?;
            stream.convolve_backward_filter(&gradient, &x, &x, &mut y)?;
            stream.pool_backward(&pooling, &x, &x, &mut y)?;
            let results = (&mut first, &mut second);
            stream.batch_norm_backward(&norm, &x, &x, (&x, &x), &x, &mut y, results)?;
            stream.activation(ActivationMode::Gelu, &layout, &x, &mut y)?;
            stream.layer_norm(&LayerNorm::new(2, 64), &x, &mut y)?;
            stream.softmax(&Softmax::new(2, 64), &x, &mut y)?;
            // Neither a new scale nor a new length needs a new plan.
            let descent =
                Elementwise::new(BinaryOp::Subtract, layout, layout).with_scales(1.0, step);
            stream.elementwise(&descent, &x, &x, &mut y)?;
            stream.attention(&Attention::new(2, 1, step as usize, 8), &x, &x, &x, &mut y)?;
            allocations.push(heap::allocations() - before);
            stream.wait()?;
        }
        // A call that allocates does so in every step. The stream's two lists of commands grow in a
        // few, whenever more is waiting in one than ever before.
        let quiet = allocations.iter().filter(|&&count| count == 0).count();
        assert!(allocations[0] > 0 && quiet >= 10, "{plugins:?}: {allocations:?}");
    }
    Ok(())
}
