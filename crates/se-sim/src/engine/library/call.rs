//! One call of a library: the memory that it will touch, and the queueing of its work.

use std::sync::Arc;

use se_sim_math::{Number, Type};

use super::{Handle, Kind};
use crate::engine::mapping::GARBAGE;
use crate::engine::memory::{Space, Use, on_host};
use crate::engine::stream::DeviceWork;
use crate::engine::task::{Form, Task};
use crate::engine::{Driver, Id, Session, Vendor};
use crate::ledger;
use crate::refusal::{Outcome, Refusal, refusal, require, undefined};

/// How much is scribbled on at each end of a workspace.
const SCRIBBLE: usize = 4096;

/// A call that is being checked. Its work may follow each address that it has returned.
pub(crate) struct Call {
    pub(crate) session: Session,
    id: Id,
    /// A copy, so a change holds for this call only.
    pub(crate) handle: Handle,
    /// Whether an output may overlap another operand.
    pub(crate) may_alias: bool,
    /// Whether streams may use the handle at the same time.
    pub(crate) is_shared: bool,
    uses: Vec<Use>,
    /// What a real library would not notice until its kernel ran.
    fault: Option<Refusal>,
}

/// A host scalar is read during the call, and one on the device when the work runs.
#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    Value(Number),
    At(usize, Type),
}

impl Scalar {
    pub(crate) fn is_known_zero(self) -> bool {
        matches!(self, Self::Value(Number::ZERO))
    }

    /// # Safety
    /// The work of the call that made this must be running.
    pub(crate) unsafe fn get(self) -> Number {
        match self {
            Self::Value(value) => value,
            // SAFETY: the operation holds the memory.
            Self::At(address, element) => unsafe { element.read(address) },
        }
    }
}

/// Where the elements lie that have a length and a step in each dimension, counted in elements.
pub(super) struct Footprint {
    /// From the lowest to the first.
    pub(super) before: usize,
    /// From the lowest to the end of the highest.
    pub(super) span: usize,
    /// How many follow the lowest without a gap.
    dense: usize,
    /// Whether two indices surely name one element.
    repeats: bool,
}

impl Footprint {
    pub(super) fn of(dimensions: &[(usize, isize)]) -> Self {
        let mut sorted: Vec<_> = dimensions.iter().filter(|(len, _)| *len > 1).collect();
        sorted.sort_by_key(|(_, step)| step.unsigned_abs());
        let mut all = Self { before: 0, span: 1, dense: 1, repeats: false };
        for &(len, signed) in sorted {
            let step = signed.unsigned_abs();
            let reach = (len - 1).saturating_mul(step);
            all.before = all.before.saturating_add(if signed < 0 { reach } else { 0 });
            all.span = all.span.saturating_add(reach);
            all.repeats |= step < all.dense;
            if step == all.dense {
                all.dense = all.dense.saturating_mul(len);
            }
        }
        all
    }
}

impl Driver {
    /// Begins a call on the handle's stream.
    pub(crate) fn begin(&'static self, kind: Kind, id: Id) -> Outcome<Call> {
        self.begin_on(kind, id, None)
    }

    /// Begins a call, on `stream` if the function takes one.
    pub(crate) fn begin_on(&'static self, kind: Kind, id: Id, stream: Option<Id>) -> Outcome<Call> {
        let mut session = self.active()?;
        let mut handle = *session.handle(kind, id)?;
        let (stream, state) = session.stream(stream.unwrap_or(handle.stream))?;
        if state.context != handle.context || session.current()? != handle.context {
            return Err(undefined!(
                LaunchFailed,
                "the handle, its stream and the current device do not belong together"
            ));
        }
        handle.stream = stream;
        Ok(Call {
            session,
            id,
            handle,
            may_alias: false,
            is_shared: false,
            uses: Vec::new(),
            fault: None,
        })
    }
}

impl Call {
    pub(crate) fn is_nvidia(&self) -> bool {
        self.session.vendor() == Vendor::Nvidia
    }

    /// Whether rocBLAS leaves products to hipBLASLt on this device.
    pub(super) fn uses_hipblaslt(&self) -> Outcome<bool> {
        let name = &self.session.device_of(self.handle.context)?.architecture;
        Ok(name.starts_with("gfx12") || name.starts_with("gfx950"))
    }

    /// States the workspace that rocBLAS needs for the call. That ends a call which only asks.
    pub(crate) fn reserve(&mut self, len: usize) -> Outcome {
        if self.is_nvidia() {
            return Ok(());
        }
        if let Some(most) = &mut self.session.handle(self.handle.kind, self.id)?.size_query {
            require!(len > *most, SizeUnchanged, "the call only asked for its workspace");
            *most = len;
            return Err(refusal!(SizeIncreased, "the call only asked for its workspace"));
        }
        let Some((_, given)) = self.handle.workspace else {
            return self.session.grow_handle(self.handle.kind, self.id, len);
        };
        require!(len <= given, OutOfMemory, "the workspace has {given} bytes, not {len}");
        Ok(())
    }

    /// Makes the work fault if `address` is not a multiple of `alignment`.
    pub(crate) fn align(&mut self, name: &str, address: usize, alignment: usize) {
        if !address.is_multiple_of(alignment) {
            let fault = undefined!(IllegalAddress, "{name} is misaligned for {alignment} bytes");
            self.fault.get_or_insert(fault);
        }
    }

    /// Adds an operand with a length and a step for each dimension, and returns the address at
    /// which the work finds its first element.
    pub(crate) fn touch(
        &mut self,
        name: &str,
        (address, element): (usize, Type),
        dimensions: &[(usize, isize)],
        is_write: bool,
    ) -> Outcome<usize> {
        if dimensions.iter().any(|&(len, _)| len == 0) {
            return Ok(0);
        }
        require!(address != 0, InvalidPointer, "{name} is null");
        let (size, footprint) = (element.size(), Footprint::of(dimensions));
        if is_write && footprint.repeats {
            return Err(undefined!(InvalidValue, "{name} overlaps itself"));
        }
        // AMD's complex types are aligned only as their parts are.
        self.align(name, address, if self.is_nvidia() { size } else { element.real().size() });
        let lowest = address.saturating_sub(footprint.before.saturating_mul(size));
        let len = footprint.span.saturating_mul(size);
        match self.session.reachable(self.handle.context, lowest, len) {
            Ok(region) => {
                let bytes = on_host(lowest)..on_host(lowest) + footprint.dense * size;
                self.uses.push(Use { region, bytes, is_write });
            }
            Err(cause) => {
                self.fault.get_or_insert(undefined!(IllegalAddress, "{name}: {}", cause.reason));
            }
        }
        Ok(on_host(address))
    }

    fn check_on_host(&self, address: usize, element: Type) -> Outcome {
        require!(address != 0, InvalidPointer, "a scalar is null");
        match self.session.memory.locate(address, element.size())? {
            Some(region) if region.space == Space::Device => Err(undefined!(
                InvalidPointer,
                "a scalar is on the device, but the pointer mode is the host's"
            )),
            _ => Ok(()),
        }
    }

    /// # Safety
    /// In the host pointer mode, `address` must be readable or null.
    pub(crate) unsafe fn scalar(&mut self, address: usize, element: Type) -> Outcome<Scalar> {
        if self.handle.has_device_scalars {
            let address = self.touch("a scalar", (address, element), &[], false)?;
            return Ok(Scalar::At(address, element));
        }
        self.check_on_host(address, element)?;
        // SAFETY: the caller vouches for it.
        Ok(Scalar::Value(unsafe { element.read(address) }))
    }

    /// Queues work that gives one value, and waits for it in the host pointer mode.
    ///
    /// # Safety
    /// In that mode, `address` must be writable or null.
    pub(crate) unsafe fn submit_for(
        mut self,
        (mut address, element): (usize, Type),
        work: impl Fn() -> Number + Send + Sync + 'static,
    ) -> Outcome {
        let is_blocking = !self.handle.has_device_scalars;
        if is_blocking {
            self.check_on_host(address, element)?;
            self.session.refuse_capture(self.handle.stream)?;
            self.session.check_capture_modes()?;
        } else {
            address = self.touch("the result", (address, element), &[], true)?;
        }
        self.enqueue(Arc::new(move || {
            // SAFETY: the operation holds the result, or else the call waits for this.
            unsafe { element.write(address, work()) };
            Ok(())
        }))?;
        if is_blocking { self.session.drain_stream(self.handle.stream) } else { Ok(()) }
    }

    /// Queues the work, which a graph may run many times. An error from it is a fault.
    pub(crate) fn submit(mut self, work: impl Fn() -> Outcome + Send + Sync + 'static) -> Outcome {
        self.enqueue(Arc::new(work))
    }

    fn enqueue(&mut self, work: DeviceWork) -> Outcome {
        let Handle { kind, stream, latest, workspace, memory, .. } = self.handle;
        let is_captured = self.session.capture_of(stream)?.is_some();
        // cuBLAS takes a workspace that it was not given from nodes that allocate.
        let allocates = kind == Kind::Blas && workspace.is_none() && self.is_nvidia();
        let has_state = match kind {
            Kind::Blas => workspace.is_none() && !allocates,
            _ => kind != Kind::Matmul,
        };
        if is_captured && has_state {
            // So a node needs its plan or handle alive, and to itself unless that is shared.
            self.touch("the handle", (memory.0, Type::I8), &[], !self.is_shared)?;
        }
        let (address, len) = workspace.unwrap_or_default();
        let address = self.touch("the workspace", (address, Type::I8), &[(len, 1)], true)?;
        let (uses, fault) = (std::mem::take(&mut self.uses), self.fault.take());
        let clashes = |at: usize| uses[..at].iter().any(|other| other.conflicts(&uses[at]));
        if !self.may_alias && (0..uses.len()).any(clashes) {
            return Err(undefined!(InvalidValue, "an output overlaps an input or the workspace"));
        }
        let session = &mut self.session;
        if let Some(latest) = latest.filter(|_| !self.is_shared && !is_captured)
            && !session.follows(stream, &session.implicit_predecessors(stream), latest)
        {
            ledger::violation(format!(
                "{}: the handle still has work on another stream, and nothing orders the two",
                ledger::current_call()
            ));
        }
        let run = Arc::new(move || {
            fault.clone().map_or(Ok(()), Err)?;
            let part = len.min(SCRIBBLE);
            for start in [address, address + len - part].into_iter().filter(|_| len > 0) {
                // SAFETY: the operation holds the workspace.
                unsafe { (start as *mut u8).write_bytes(GARBAGE, part) };
            }
            work()
        });
        let form = Form::Library { function: ledger::current_call(), allocates };
        let done = session.submit(stream, Task::work(form, uses, run))?;
        session.handle(kind, self.id)?.latest = done.or(latest);
        Ok(())
    }
}
