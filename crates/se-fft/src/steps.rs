//! One plugin's transform, with the copies and other plugins' steps that complete it.

use se_core::plugin::PluginChain;
use se_core::plugin::operand::check_output_layout;
use se_core::{Buffer, Error, ErrorKind, Executor, Result, Slice, SliceMut, Stream};

use crate::FftKind;
use crate::plugin::{FftInput, FftOperands, FftPlugin, FftProblem, PlannedFft, PlannedStep};

/// The alignment of the workspace that a plugin gets.
const ALIGNMENT: usize = 256;

pub(crate) struct Steps {
    pub(crate) plugin: &'static str,
    pub(crate) transform: Box<dyn PlannedFft>,
    /// The bytes at the start of the workspace that hold a copy of the input.
    copy_bytes: usize,
    hermitian: Option<Box<dyn PlannedStep>>,
    scaling: Option<Box<dyn PlannedStep>>,
}

impl Steps {
    /// Gives a problem that is not empty to the first plugin that takes it.
    pub(crate) fn choose(
        executor: &Executor,
        chain: &PluginChain<dyn FftPlugin>,
        problem: &FftProblem,
    ) -> Result<Self> {
        let declined = |error: &Error| error.kind() == ErrorKind::Unsupported;
        let chosen = chain.dispatch(executor, |name, plugin| {
            let (transform, scaling) = match plugin.plan(executor, problem) {
                Err(error) if declined(&error) && problem.scale != 1.0 => {
                    let transform =
                        plugin.plan(executor, &FftProblem { scale: 1.0, ..*problem })?;
                    let step =
                        chain.dispatch(executor, |_, any| any.plan_scaling(executor, problem));
                    (transform, Some(step?.1))
                }
                fused => (fused?, None),
            };
            let consumes = transform.consumes_input();
            if consumes && check_output_layout("the input", problem.input.dimensions()).is_err() {
                return Err(Error::unsupported("the elements of the input overlap"));
            }
            let mut hermitian = None;
            if consumes && problem.kind == FftKind::RealInverse {
                match chain.dispatch(executor, |_, any| any.plan_hermitian(executor, problem)) {
                    Err(error) if declined(&error) => {}
                    step => hermitian = Some(step?.1),
                }
            }
            let copied = if consumes && !problem.in_place { problem.input.bytes() } else { 0 };
            let copy_bytes = copied.next_multiple_of(ALIGNMENT);
            Ok(Self { plugin: name, transform, copy_bytes, hermitian, scaling })
        });
        chosen.map(|(_, steps)| steps)
    }

    fn aligned_bytes(&self) -> usize {
        self.copy_bytes.saturating_add(self.transform.workspace_bytes())
    }

    /// It has room to align workspace that starts anywhere.
    pub(crate) fn workspace_bytes(&self) -> usize {
        match self.aligned_bytes() {
            0 => 0,
            bytes => bytes.saturating_add(ALIGNMENT - 1),
        }
    }

    /// # Safety
    ///
    /// The stream and the operands are checked against `problem`, which these steps are for. The
    /// workspace, if there is any, has [`workspace_bytes`](Self::workspace_bytes).
    pub(crate) unsafe fn run(
        &self,
        stream: &Stream,
        problem: &FftProblem,
        operands: FftOperands<'_>,
    ) -> Result<()> {
        let FftOperands { input, mut output, workspace } = operands;
        let pooled = |bytes: Option<usize>| -> Result<Option<Buffer<u8>>> {
            // SAFETY: plugins write workspace before they read it, and so do the copies below.
            bytes.map(|bytes| unsafe { stream.alloc_uninit(bytes) }).transpose()
        };
        let alignment = self.transform.alignment();
        let if_misaligned =
            |slice: Slice<'_, u8>| (!slice.is_aligned(alignment)).then_some(slice.len());
        let kept = if let FftInput::Kept(input) = input { Some(input) } else { None };
        // All memory is had before anything is enqueued.
        let bytes = self.aligned_bytes();
        let mut own_workspace = pooled((workspace.is_none() && bytes > 0).then_some(bytes))?;
        let mut own_input = pooled(kept.filter(|_| self.copy_bytes == 0).and_then(if_misaligned))?;
        let mut own_output = pooled(if_misaligned(output.as_slice()))?;

        let workspace = workspace.or(own_workspace.as_mut().map(Buffer::as_slice_mut));
        let (copy, workspace) = match workspace.filter(|_| bytes > 0) {
            Some(workspace) => self.divide(workspace)?,
            None => (None, None),
        };
        let mut input = match (kept, copy.or(own_input.as_mut().map(Buffer::as_slice_mut))) {
            (Some(input), Some(copy)) => {
                let mut copy = copy.slice(..input.len())?;
                stream.copy(input, &mut copy)?;
                if self.copy_bytes > 0 {
                    FftInput::Consumed(copy)
                } else {
                    FftInput::Kept(copy.into())
                }
            }
            (Some(input), None) => FftInput::Kept(input),
            (None, _) => FftInput::InPlace,
        };
        if let Some(aligned) = own_output.as_mut().filter(|_| !problem.overwrites_output()) {
            stream.copy(output.as_slice(), aligned)?;
        }
        let mut target = own_output.as_mut().map_or(output.reborrow(), Buffer::as_slice_mut);
        // SAFETY: each operand is the caller's, or a copy of it.
        unsafe {
            match (&self.hermitian, &mut input) {
                (Some(step), FftInput::Consumed(copy)) => step.run(stream, copy.reborrow())?,
                (Some(step), _) => step.run(stream, target.reborrow())?,
                (None, _) => {}
            }
            self.transform
                .run(stream, FftOperands { input, output: target.reborrow(), workspace })?;
            self.scaling.as_ref().map_or(Ok(()), |scaling| scaling.run(stream, target))?;
        }
        own_output.map_or(Ok(()), |aligned| stream.copy(&aligned, output))
    }

    /// Cuts the workspace into the place of the input's copy, and the plugin's part.
    fn divide<'a>(&self, workspace: SliceMut<'a, u8>) -> Result<(Part<'a>, Part<'a>)> {
        let skipped = (workspace.device_ptr().address() as usize).wrapping_neg() % ALIGNMENT;
        let aligned = workspace.slice(skipped..skipped + self.aligned_bytes())?;
        // Asking is what makes a command buffer check it again for each binding of a parameter.
        if !aligned.as_slice().is_aligned(ALIGNMENT) {
            return Err(Error::new(ErrorKind::Internal, "the workspace is not aligned"));
        }
        let (copy, rest) = aligned.split_at(self.copy_bytes)?;
        Ok(((!copy.is_empty()).then_some(copy), (!rest.is_empty()).then_some(rest)))
    }
}

type Part<'a> = Option<SliceMut<'a, u8>>;
