//! A library's prepared work, and the plan that runs it.

use std::ffi::c_void;
use std::fmt;
use std::ptr::{from_ref, null_mut};
use std::sync::Mutex;

use se_core::{Args, DType, Error, Result, SliceMut, Stream};
use se_dnn::plugin::{Operands, Planned};

use super::Library;
use super::staging::{ALIGNMENT, Staging};
use crate::library::{Arguments, Call};
use crate::lock;

/// The place of a convolution's side input.
const SIDE: usize = 2;

/// What one run of a [`Routine`] is given: device addresses in the order that its problem
/// documents, each null if it is absent.
#[derive(Debug)]
pub struct Run {
    /// What is read.
    pub inputs: [*mut c_void; 5],
    /// What is written.
    pub outputs: [*mut c_void; 3],
    /// The workspace.
    pub workspace: *mut c_void,
    /// Its size.
    pub workspace_bytes: usize,
    /// The factors of a pointwise operation.
    pub scales: [f64; 2],
    dtype: DType,
}

/// A factor in the host's memory.
#[derive(Debug)]
pub enum Factor {
    /// For every type but `f64`.
    Single(f32),
    /// For `f64`.
    Double(f64),
}

impl Factor {
    /// Its address.
    pub fn get(&self) -> *mut c_void {
        match self {
            Self::Single(value) => from_ref(value).cast_mut().cast(),
            Self::Double(value) => from_ref(value).cast_mut().cast(),
        }
    }
}

impl Run {
    /// Factors as the libraries read them: `f64` for `f64` data, and `f32` for the rest.
    pub fn factors<const N: usize>(&self, values: [f64; N]) -> [Factor; N] {
        values.map(|value| match self.dtype {
            DType::F64 => Factor::Double(value),
            _ => Factor::Single(value as f32),
        })
    }
}

type Work<L> = dyn Fn(&L, &Run) -> Result<()> + Send;
type Compile<L> = dyn Fn(&L) -> Result<()> + Send + Sync;

/// Work whose descriptors are made, for the handle of any stream. By default no operand is the same
/// range as another: an input that would be is copied first.
pub struct Routine<L> {
    name: &'static str,
    dtype: DType,
    workspace: usize,
    staging: Staging,
    accumulates: bool,
    compile: Option<Box<Compile<L>>>,
    work: Box<Work<L>>,
}

impl<L: Library> Routine<L> {
    /// `name` is that of the algorithm. `work` only enqueues, and one thread at a time runs it.
    pub fn new(
        name: &'static str,
        dtype: DType,
        work: impl Fn(&L, &Run) -> Result<()> + Send + 'static,
    ) -> Self {
        let (staging, work) = (Staging { alignment: 1, in_place: None }, Box::new(work));
        Self { name, dtype, workspace: 0, staging, accumulates: false, compile: None, work }
    }

    /// Gives each run a workspace.
    #[must_use]
    pub fn with_workspace(self, bytes: usize) -> Self {
        Self { workspace: bytes, ..self }
    }

    /// Lets this input be the same range as the output.
    #[must_use]
    pub fn in_place_of(self, input: usize) -> Self {
        Self { staging: Staging { in_place: Some(input), ..self.staging }, ..self }
    }

    /// Has a convolution's result hold the side input, if there is one, when the work starts.
    #[must_use]
    pub fn accumulating(self) -> Self {
        Self { accumulates: true, ..self.in_place_of(SIDE) }
    }

    /// Says how a handle loads the kernels ahead of a run, after which the work can be captured.
    #[must_use]
    pub fn compiled_by(self, compile: impl Fn(&L) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { compile: Some(Box::new(compile)), ..self }
    }

    pub(super) fn aligned(self) -> Self {
        Self { staging: Staging { alignment: ALIGNMENT, ..self.staging }, ..self }
    }

    pub(super) fn compile(&self, library: &L) -> Result<()> {
        self.compile.as_ref().map_or(Ok(()), |compile| compile(library))
    }

    pub(super) fn into_plan(self, shape: String, (inputs, outputs): (usize, usize)) -> Plan<L> {
        let Self { name, dtype, workspace, staging, accumulates, compile, work } = self;
        // Some descriptors fill caches of their own when they are read.
        let work = Mutex::new(work);
        let prepare = move |library: &L| match &compile {
            Some(compile) => compile(library),
            None => capturable::<L>(),
        };
        let call = Call::preparing(name, shape, prepare, move |library, mut arguments| {
            let scales = [arguments.value()?, arguments.value()?];
            let (inputs, outputs) = (take(&mut arguments, inputs)?, take(&mut arguments, outputs)?);
            let (workspace, workspace_bytes) = arguments.sized()?;
            let workspace = workspace.as_ptr();
            lock(&work)(
                library,
                &Run { inputs, outputs, workspace, workspace_bytes, scales, dtype },
            )
        });
        Plan { name, workspace, staging, accumulates, call }
    }
}

impl<L> fmt::Debug for Routine<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Routine").field(&self.name).finish()
    }
}

/// Whether work that has no way to load its kernels ahead can be captured.
pub(super) fn capturable<L: Library>() -> Result<()> {
    match L::COMPILES {
        true => Err(Error::unsupported(format!("{} may compile a kernel first", L::PLUGIN))),
        false => Ok(()),
    }
}

/// The addresses of the next `count` buffers, and then nulls.
pub(super) fn take<const N: usize>(
    arguments: &mut Arguments<'_>,
    count: usize,
) -> Result<[*mut c_void; N]> {
    let mut addresses = [null_mut(); N];
    for address in &mut addresses[..count] {
        *address = arguments.sized()?.0.as_ptr();
    }
    Ok(addresses)
}

pub(super) struct Plan<L: Library> {
    name: &'static str,
    workspace: usize,
    staging: Staging,
    accumulates: bool,
    call: Call<L>,
}

// SAFETY: promised by the library.
unsafe impl<L: Library> Planned for Plan<L> {
    fn algorithm(&self) -> &'static str {
        self.name
    }

    fn workspace_bytes(&self) -> usize {
        self.workspace
    }

    unsafe fn run(&self, stream: &Stream, mut operands: Operands<'_>) -> Result<()> {
        Call::<L>::prepare(stream)?;
        let (inputs, outputs) = (operands.inputs, std::mem::take(&mut operands.outputs));
        self.staging.run(stream, inputs, outputs, |inputs, outputs| {
            let mut staged = operands.reborrow();
            (staged.inputs, staged.outputs) = (inputs, outputs);
            if self.accumulates
                && let Some(side) = inputs[SIDE]
                && let Some((old, mut result)) = staged.outputs[0].take().map(SliceMut::in_place)
            {
                if !side.overlaps(old) {
                    stream.copy(side, result.reborrow())?;
                }
                (staged.inputs[SIDE], staged.outputs[0]) = (Some(old), Some(result));
            }
            let mut args = Args::new();
            args.value(staged.scales[0]).value(staged.scales[1]);
            // SAFETY: the call computes the problem, from the operands in this order.
            unsafe {
                staged.declare(&mut args);
                self.call.enqueue(stream, &args)
            }
        })
    }
}
