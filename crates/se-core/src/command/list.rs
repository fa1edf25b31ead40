//! A sequence of commands in two flat vectors, so that a warm list never allocates.

use super::prefetch::prefetch_for_write;
use super::{Op, RawArgs, Slot};

struct Command {
    op: Op,
    /// Where its arguments end. They start where those of the command before it end.
    end: usize,
}

/// A list that has grown past this many slots gives its memory back when it empties.
const KEPT_SLOTS: usize = 1 << 16;

/// How many commands ahead their memory is fetched.
const AHEAD: usize = 12;

/// Commands in order, with a cursor at the first that has not run.
#[derive(Default)]
pub(crate) struct CommandList {
    commands: Vec<Command>,
    slots: Vec<Slot>,
    next: usize,
    /// The host memory that its transfers hold.
    held_bytes: usize,
}

impl CommandList {
    /// Adds a command, and tells whether it is a transfer.
    #[inline(always)]
    pub(crate) fn push(&mut self, op: impl FnOnce() -> Op, args: RawArgs<'_>) -> bool {
        self.slots.extend_from_slice(args.0);
        self.commands.reserve(1);
        let (index, end) = (self.commands.len(), self.slots.len());
        // These lines were last read by the runner, and fetching one from its core takes longer
        // than a whole launch.
        prefetch_for_write(self.commands.as_ptr().wrapping_add(index + AHEAD));
        prefetch_for_write(self.slots.as_ptr().wrapping_add(end + 4 * AHEAD));
        let op = op();
        let held = if let Op::Transfer(it) = op.untraced() { Some(it.bytes()) } else { None };
        self.held_bytes += held.unwrap_or(0);
        // SAFETY: there is room for one more, which is written before it counts.
        unsafe {
            self.commands.as_mut_ptr().add(index).write(Command { op, end });
            self.commands.set_len(index + 1);
        }
        held.is_some()
    }

    #[inline]
    pub(crate) fn peek(&self) -> Option<&Op> {
        self.commands.get(self.next).map(|command| &command.op)
    }

    /// Moves the cursor past one command, and hands that over.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<(&mut Op, RawArgs<'_>)> {
        let start = self.next.checked_sub(1).map_or(0, |before| self.commands[before].end);
        let command = self.commands.get_mut(self.next)?;
        self.next += 1;
        Some((&mut command.op, RawArgs(&self.slots[start..command.end])))
    }

    /// Empties the list once every command has been popped.
    #[inline]
    pub(crate) fn reset_if_spent(&mut self) {
        if self.peek().is_some() {
            return;
        }
        if self.slots.capacity().max(self.commands.capacity()) > KEPT_SLOTS {
            *self = Self::default();
        }
        self.commands.clear();
        self.slots.clear();
        (self.next, self.held_bytes) = (0, 0);
    }

    /// How long the list is for back-pressure, in commands. Host memory counts too, at 16 KiB each.
    #[inline]
    pub(crate) fn weight(&self) -> usize {
        self.commands.len() + self.slots.len() / 32 + (self.held_bytes >> 14)
    }

    /// The memory that the list holds.
    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.commands) + size_of_val(&*self.slots) + self.held_bytes
    }
}
