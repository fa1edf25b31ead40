//! The checks on a transform's operands, and their form for a plugin.

use se_core::plugin::operand;
use se_core::{Args, Element, Error, Result, Slice, SliceMut, Stream};

use crate::plugin::FftProblem;

/// Where a transform reads.
#[derive(Debug)]
#[non_exhaustive]
pub enum FftInput<'a> {
    /// The caller's input, which must stay as it is.
    Kept(Slice<'a, u8>),
    /// A copy, for a plan that [consumes its input](crate::plugin::PlannedFft::consumes_input).
    Consumed(SliceMut<'a, u8>),
    /// The output.
    InPlace,
}

/// The checked operands of a transform, which don't overlap. Each is exactly as long as its layout
/// spans; in place, the output is as long as the spectrum's.
#[derive(Debug)]
#[non_exhaustive]
pub struct FftOperands<'a> {
    /// What is transformed.
    pub input: FftInput<'a>,
    /// The result.
    pub output: SliceMut<'a, u8>,
    /// As many bytes as the plan asks for, if any, aligned to 256. They may be uninitialized.
    pub workspace: Option<SliceMut<'a, u8>>,
}

impl<'a> FftOperands<'a> {
    pub(crate) fn apart<I: Element, O: Element>(
        stream: &Stream,
        problem: &FftProblem,
        input: Slice<'a, I>,
        output: SliceMut<'a, O>,
    ) -> Result<Self> {
        if problem.in_place {
            return Err(Error::invalid("it is planned in place, but has an input and an output")
                .with_help("call `run_in_place` or `fft_in_place`"));
        }
        let (from, to) = (&problem.input, &problem.output);
        let input = operand::input(stream, "the input", input, from.dtype(), from.extent())?;
        let output = operand::output(stream, "the output", output, to.dtype(), to.extent())?;
        if input.overlaps(output.as_slice()) {
            return Err(Error::invalid("the output overlaps the input")
                .with_help("write to other memory, or transform in place"));
        }
        Ok(Self { input: FftInput::Kept(input), output, workspace: None })
    }

    pub(crate) fn in_place<T: Element>(
        stream: &Stream,
        problem: &FftProblem,
        data: SliceMut<'a, T>,
    ) -> Result<Self> {
        if !problem.in_place {
            return Err(Error::invalid("it has one operand, but is not planned in place")
                .with_help("describe it with `Fft::in_place`"));
        }
        let (signal, spectrum) = (problem.signal(), problem.spectrum());
        let dtype = if T::DTYPE == signal.dtype() { T::DTYPE } else { spectrum.dtype() };
        let len = spectrum.bytes() / dtype.size();
        let output = operand::output(stream, "the data", data, dtype, len)?;
        Ok(Self { input: FftInput::InPlace, output, workspace: None })
    }

    /// Checks the caller's workspace, and returns the `bytes` that are used.
    pub(crate) fn check_workspace(
        &self,
        stream: &Stream,
        workspace: SliceMut<'a, u8>,
        bytes: usize,
    ) -> Result<SliceMut<'a, u8>> {
        let workspace = operand::output(stream, "the workspace", workspace, u8::DTYPE, bytes)?;
        let input = if let FftInput::Kept(input) = self.input { Some(input) } else { None };
        for (name, other) in [("input", input), ("output", Some(self.output.as_slice()))] {
            if other.is_some_and(|other| other.overlaps(workspace.as_slice())) {
                return Err(Error::invalid(format!("the workspace overlaps the {name}")));
            }
        }
        Ok(workspace)
    }

    /// Adds the input, the output, and the workspace or null to `args`, each with the access that
    /// `problem` needs. In place, the first two are the same.
    ///
    /// # Safety
    ///
    /// The command that takes `args` computes `problem`, and reads no workspace before writing it.
    pub unsafe fn declare(self, problem: &FftProblem, args: &mut Args<'a>) {
        let (same, output) = self.output.in_place();
        match self.input {
            FftInput::Kept(input) => args.read(input),
            FftInput::Consumed(input) => args.write(input),
            FftInput::InPlace => args.read(same),
        };
        if problem.overwrites_output() {
            // SAFETY: that is what the problem does.
            unsafe { args.overwrite(output) };
        } else {
            args.write(output);
        }
        match self.workspace {
            Some(workspace) => args.write(workspace),
            None => args.null(),
        };
    }
}
