//! Contexts, each thread's current one, and peer access. On HIP a device's primary context stands
//! for the device.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::thread::ThreadId;

use super::hardware::Device;
use super::library::collective::launch::Turns;
use super::{Driver, Id, Session, Vendor};
use crate::ledger;
use crate::refusal::{Outcome, Refusal, refusal, require, undefined};

const MAX_DEPTH: usize = 64;

pub(crate) struct Context {
    pub(crate) device: usize,
    /// The first fault, which every later call reports.
    pub(super) fault: Option<Refusal>,
    /// The contexts whose memory its kernels may use.
    pub(super) peers: BTreeSet<Id>,
    pub(super) null_stream: Id,
    pub(super) thread_streams: HashMap<ThreadId, Id>,
    pub(super) turns: Turns,
}

/// A thread's contexts. It has no destructor, so that those of other thread-locals can use it.
struct Stack {
    top: Cell<Id>,
    depth: Cell<usize>,
    below: [Cell<Id>; MAX_DEPTH],
}

thread_local! {
    static STACKS: [Stack; 2] = const {
        [const {
            let below = [const { Cell::new(0) }; MAX_DEPTH];
            Stack { top: Cell::new(0), depth: Cell::new(0), below }
        }; 2]
    };
}

/// A primary context keeps its handle when it is reset.
pub(crate) const fn primary_id(device: usize) -> Id {
    (device + 1) << 8
}

/// The device of a primary context, or the first one for no context.
pub(crate) const fn primary_device(id: Id) -> usize {
    (id >> 8).saturating_sub(1)
}

impl Driver {
    #[inline]
    fn with_stack<T>(&self, action: impl FnOnce(&Stack) -> T) -> T {
        STACKS.with(|stacks| action(&stacks[self.vendor as usize]))
    }

    /// This thread's current context, or 0.
    #[inline]
    pub(crate) fn top(&self) -> Id {
        self.with_stack(|stack| stack.top.get())
    }

    /// Replaces the current context; 0 pops it.
    #[inline]
    pub(crate) fn replace_top(&self, id: Id) {
        match id {
            0 => drop(self.pop()),
            _ => self.with_stack(|stack| stack.top.set(id)),
        }
    }

    pub(crate) fn push(&self, id: Id) -> Outcome {
        self.with_stack(|stack| {
            let Some(slot) = stack.below.get(stack.depth.get()) else {
                return Err(undefined!(
                    OutOfMemory,
                    "{MAX_DEPTH} contexts were pushed and not popped"
                ));
            };
            slot.set(stack.top.replace(id));
            stack.depth.set(stack.depth.get() + 1);
            Ok(())
        })
    }

    /// Removes the current context and returns it, or 0.
    pub(crate) fn pop(&self) -> Id {
        self.with_stack(|stack| {
            let depth = stack.depth.get().checked_sub(1);
            stack.depth.set(depth.unwrap_or(0));
            stack.top.replace(depth.map_or(0, |depth| stack.below[depth].get()))
        })
    }

    /// The machine, for a call that needs a current context.
    pub(crate) fn in_context(&'static self) -> Outcome<Session> {
        let mut session = self.session()?;
        session.current().map(|_| session)
    }

    /// The machine, for a call that needs a current context that has not faulted.
    pub(crate) fn active(&'static self) -> Outcome<Session> {
        let mut session = self.session()?;
        let current = session.current()?;
        session.check_health(current)?;
        Ok(session)
    }
}

impl Session {
    pub(crate) fn device(&self, ordinal: i32) -> Outcome<&Device> {
        let device = usize::try_from(ordinal).ok().and_then(|ordinal| self.devices.get(ordinal));
        device.ok_or_else(|| refusal!(InvalidDevice, "there is no device {ordinal}"))
    }

    /// The current context. A HIP thread always has one.
    pub(crate) fn current(&mut self) -> Outcome<Id> {
        let top = self.driver.top();
        if self.vendor() == Vendor::Amd {
            return self.primary(primary_device(top) as i32);
        }
        require!(top != 0, InvalidContext, "no context is current on this thread");
        require!(
            self.contexts.contains_key(&top),
            ContextDestroyed,
            "the current context was destroyed"
        );
        Ok(top)
    }

    pub(crate) fn current_device(&mut self) -> Outcome<&Device> {
        let context = self.current()?;
        self.device_of(context)
    }

    pub(crate) fn device_of(&self, context: Id) -> Outcome<&Device> {
        Ok(&self.devices[self.context(context)?.device])
    }

    pub(crate) fn context(&self, id: Id) -> Outcome<&Context> {
        self.contexts.get(&id).ok_or_else(|| missing(id))
    }

    pub(crate) fn context_mut(&mut self, id: Id) -> Outcome<&mut Context> {
        self.contexts.get_mut(&id).ok_or_else(|| missing(id))
    }

    /// A primary context's handle outlives it, so whoever found it current may make it so again.
    pub(crate) fn check_context_handle(&self, id: Id) -> Outcome {
        let is_known = (0..self.devices.len()).any(|device| primary_id(device) == id);
        if is_known { Ok(()) } else { Err(missing(id)) }
    }

    /// Reports the context's fault, if it had one.
    pub(crate) fn check_health(&self, context: Id) -> Outcome {
        self.context(context)?.fault.clone().map_or(Ok(()), Err)
    }

    /// The device's primary context, made active.
    pub(crate) fn primary(&mut self, ordinal: i32) -> Outcome<Id> {
        let device = self.device(ordinal)?.ordinal;
        let id = primary_id(device);
        if !self.contexts.contains_key(&id) {
            self.add_context(id, device);
        }
        Ok(id)
    }

    pub(crate) fn retain_primary(&mut self, ordinal: i32) -> Outcome<Id> {
        let id = self.primary(ordinal)?;
        self.devices[ordinal as usize].retains += 1;
        Ok(id)
    }

    pub(crate) fn release_primary(&mut self, ordinal: i32) -> Outcome {
        let Some(retains) = self.device(ordinal)?.retains.checked_sub(1) else {
            return Err(undefined!(InvalidContext, "the primary context is not retained"));
        };
        self.devices[ordinal as usize].retains = retains;
        if retains == 0 { self.destroy_context(primary_id(ordinal as usize)) } else { Ok(()) }
    }

    fn add_context(&mut self, id: Id, device: usize) {
        let context = Context {
            device,
            fault: None,
            peers: BTreeSet::new(),
            null_stream: self.add_default_stream(id),
            thread_streams: HashMap::new(),
            turns: Turns::default(),
        };
        self.contexts.insert(id, context);
    }

    /// Destroys a context and all that it owns. Its queued work is lost.
    fn destroy_context(&mut self, id: Id) -> Outcome {
        let is_healthy = self.context(id)?.fault.is_none();
        self.contexts.remove(&id);
        self.contexts.values_mut().for_each(|context| _ = context.peers.remove(&id));
        let owned = |session: &Self| -> usize {
            let kinds = session.census().into_iter().filter(|(kind, _)| *kind != "bytes");
            kinds.map(|(_, count)| count).sum()
        };
        let before = owned(self);
        if self.discard_streams(id) && is_healthy {
            let call = ledger::current_call();
            ledger::violation(format!("{call}: the context was destroyed with work still queued"));
        }
        self.sweep_captures();
        self.events.retain(|_, event| event.context != id);
        self.modules.retain(|_, module| module.context != id);
        self.functions.retain(|_, function| function.context != id);
        self.handles.retain(|_, handle| handle.context != id);
        self.memory.release_all(|region| region.context == id);
        if is_healthy {
            self.abandoned += before - owned(self);
        }
        Ok(())
    }

    pub(crate) fn can_access_peer(&self, from: i32, to: i32) -> Outcome<bool> {
        Ok(self.device(from)?.has_peer_access & self.device(to)?.has_peer_access && from != to)
    }

    /// Lets the current context's kernels use `peer`'s memory, in that direction only.
    pub(crate) fn enable_peer(&mut self, peer: Id, flags: u32) -> Outcome {
        let current = self.current()?;
        require!(flags == 0, InvalidValue, "the flags are {flags:#x}, not 0");
        require!(peer != current, InvalidContext, "a context is not its own peer");
        let (from, to) = (self.context(current)?.device, self.context(peer)?.device);
        let is_possible = self.can_access_peer(from as i32, to as i32)?;
        require!(is_possible, PeerUnsupported, "device {from} cannot reach device {to}");
        let is_new = self.context_mut(current)?.peers.insert(peer);
        require!(is_new, PeerAlreadyEnabled, "access to device {to} is already enabled");
        Ok(())
    }
}

fn missing(id: Id) -> Refusal {
    refusal!(InvalidContext, "the context {id:#x} was destroyed or never existed")
}
