//! Command buffers: work that is recorded once, and submitted many times in one call.
//!
//! ```
//! use se_core::{Args, Result, Stream};
//!
//! fn ones(stream: &Stream) -> Result<Vec<f32>> {
//!     let commands = stream.executor().record(|recorder| {
//!         let y = recorder.parameter::<f32>(3)?;
//!         let ones = recorder.upload(&[1.0f32; 3])?;
//!         recorder.copy(&ones, &y)
//!     })?;
//!     let mut y = stream.alloc::<f32>(3)?;
//!     stream.submit(&commands, Args::new().write(&mut y))?;
//!     stream.download(&y)
//! }
//! ```

mod bindings;
mod draft;
mod engine;
mod footprint;
mod hazards;
mod host_step;
mod lower;
mod node;
mod options;
mod placeholder;
mod recorder;
mod recording;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub(crate) use engine::Submission;
#[doc(hidden)]
pub use hazards::Hazards;
pub(crate) use host_step::HostFn;
pub use host_step::HostStep;
pub use lower::Lowering;
pub(crate) use node::Work;
pub use options::{CancelToken, RecordOptions, SubmitOptions};
pub(crate) use placeholder::Placeholder;
pub use recorder::{Mark, Recorder};
pub(crate) use recording::Recording;

use crate::command::{Op, Use};
use crate::device::Device;
use crate::identity::identity;
use crate::memory::{Allocation, DevicePtr, Holding, Source};
use crate::sync::Mutex;
use crate::{Args, Error, ErrorKind, Executor, MemorySpace, Result, Stream};
use bindings::{Bindings, RawTouch};
use engine::Engine;
use node::Recorded;

/// Recorded work for one device. It keeps alive every buffer and kernel that it names, and takes
/// its [parameters](Recorder::parameter) at each [submission](Stream::submit).
///
/// Its submissions run one after another, even on different streams. It clones cheaply and
/// compares by identity.
#[derive(Clone)]
pub struct CommandBuffer(Arc<Shared>);

struct Shared {
    device: Arc<Device>,
    options: RecordOptions,
    /// Made at the first submission, which is when there are addresses to make graphs with. It is
    /// dropped first, so that the graphs go before their kernels.
    engine: OnceLock<Arc<Engine>>,
    recorded: Mutex<Arc<Recorded>>,
    lowering: Mutex<()>,
    /// Stands for the engine: every submission stamps it as written.
    turn: Holding,
    /// Room for the checks of a submission, kept so that a warm one needs no heap memory.
    spare: Mutex<Vec<Bindings>>,
}

impl Executor {
    /// Makes a command buffer of all that `record` enqueues on its [`Recorder`]. None of it runs.
    pub fn record(&self, record: impl FnOnce(&Recorder) -> Result<()>) -> Result<CommandBuffer> {
        self.record_with(RecordOptions::new(), record)
    }

    /// Like [`record`](Self::record), with options.
    pub fn record_with(
        &self,
        options: RecordOptions,
        record: impl FnOnce(&Recorder) -> Result<()>,
    ) -> Result<CommandBuffer> {
        let (device, recorded) = (self.device().clone(), Recorder::run(self, record)?);
        let turn =
            Allocation::new(&device, MemorySpace::Device, DevicePtr::NULL, 1, Source::Nothing);
        Ok(CommandBuffer(Arc::new(Shared {
            device,
            options,
            recorded: Mutex::new(Arc::new(recorded)),
            engine: OnceLock::new(),
            lowering: Mutex::default(),
            turn: turn.into(),
            spare: Mutex::default(),
        })))
    }
}

impl CommandBuffer {
    /// The device that it was recorded for.
    pub fn executor(&self) -> Executor {
        Executor::of(&self.0.device)
    }

    /// The number of its commands, not counting those within a case or a loop.
    pub fn len(&self) -> usize {
        self.recorded().nodes.len()
    }

    /// Whether it has no command.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What the address of each parameter's buffer must be a multiple of.
    pub fn alignments(&self) -> Vec<usize> {
        self.recorded().parameters.iter().map(|parameter| parameter.alignment).collect()
    }

    /// How it is given to the device. That is settled by its first submission.
    pub fn lowering(&self) -> Option<Lowering> {
        self.0.engine.get().map(|engine| engine.lowering)
    }

    /// Records it again, with other buffers, values, sizes or launch dimensions, for the
    /// submissions to come. The parameters, the commands' kinds and kernels, and the dependencies
    /// between them must be as before; otherwise nothing changes.
    pub fn update(&self, record: impl FnOnce(&Recorder) -> Result<()>) -> Result<()> {
        let new = Recorder::run(&self.executor(), record)?;
        self.0.device.doing("update", || new.check_shape(&self.recorded()))?;
        let _old = std::mem::replace(&mut *self.0.recorded.lock(), Arc::new(new));
        Ok(())
    }

    fn recorded(&self) -> Arc<Recorded> {
        self.0.recorded.lock().clone()
    }

    fn engine(&self, recorded: &Arc<Recorded>, parameters: &Args<'_>) -> Result<Arc<Engine>> {
        let Shared { device, options, engine, lowering, .. } = &*self.0;
        let _lowering = engine.get().is_none().then(|| lowering.lock());
        if let Some(engine) = engine.get() {
            return Ok(engine.clone());
        }
        // SAFETY: the parameters have been checked against the recording.
        let new = unsafe { Engine::new(device, options, recorded, parameters.raw())? };
        Ok(engine.get_or_init(|| Arc::new(new)).clone())
    }
}

impl Stream {
    /// Enqueues a command buffer, with a buffer for each of its parameters, in order. One that it
    /// writes must not overlap another, nor memory that it holds.
    ///
    /// On a [`Recorder`], this makes the commands a part of the buffer that is being recorded.
    pub fn submit(&self, commands: &CommandBuffer, parameters: &Args<'_>) -> Result<()> {
        self.submit_with(commands, parameters, &SubmitOptions::new())
    }

    /// Like [`submit`](Self::submit), with options.
    pub fn submit_with(
        &self,
        commands: &CommandBuffer,
        parameters: &Args<'_>,
        options: &SubmitOptions,
    ) -> Result<()> {
        let shared = &*commands.0;
        self.doing("submit", || {
            if !Arc::ptr_eq(&shared.device, self.executor().device()) {
                let message = format!("the command buffer was recorded for {}", shared.device.id);
                return Err(Error::invalid(message));
            }
            let recorded = commands.recorded();
            let mut bindings = shared.spare.lock().pop().unwrap_or_default();
            bindings.check(self, &recorded, parameters)?;
            if let Some(recording) = self.recording() {
                return recording.include(&recorded, parameters, options);
            }
            if shared.options.is_nested {
                let message = "a nested command buffer runs only inside another";
                return Err(Error::new(ErrorKind::FailedPrecondition, message)
                    .with_help("submit it to a `Recorder`"));
            }
            let engine = commands.engine(&recorded, parameters)?;
            let touches = bindings.touches(&recorded, parameters, &shared.turn);
            let submission = Submission::new(engine, recorded.clone(), options.clone());
            let op = || Op::Submit(submission);
            // SAFETY: the parameters are checked. The touches cover all that the commands reach,
            // and point into the recording and the parameters, which outlive this call.
            unsafe {
                if self.is_observed() {
                    let uses: Vec<_> = touches.iter().map(RawTouch::as_use).collect();
                    self.check_order(&users_own(&uses, &recorded))?;
                    self.enqueue_observed(op(), parameters.raw(), &uses, None)
                } else {
                    self.timeline().submit(op, parameters.raw(), touches, None)
                }
            };
            shared.spare.lock().push(bindings);
            Ok(())
        })
    }
}

/// What a submission touches, but for its turn and its temporaries, which no user can order.
fn users_own<'a>(uses: &[Use<'a>], recorded: &Recorded) -> Vec<Use<'a>> {
    let footprint = uses[1..].iter().zip(&recorded.footprint);
    let own = footprint.filter(|(_, touch)| !recorded.targets[touch.target].is_temporary);
    own.map(|(used, _)| *used).collect()
}

identity!(CommandBuffer, 0);

impl fmt::Debug for CommandBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CommandBuffer({} commands for {})", self.len(), self.0.device.id)
    }
}
