//! A verified program.

use std::sync::Arc;

use se_core::{Executor, Result};

use crate::plan::Plan;
use crate::{Allocation, Executable, InitOptions, Thunk};

/// Allocations and thunks that have been verified, for any device. It clones cheaply, and prints as
/// its steps, their dependencies and its memory plan.
#[derive(Clone)]
pub struct Program(Arc<Parts>);

struct Parts {
    allocations: Vec<Allocation>,
    thunks: Vec<Thunk>,
    plan: Plan,
}

impl Program {
    /// Checks every bound, alignment, shape, overlap, write and [limit](crate::limits). An error
    /// names the thunk by its path, such as `thunks[2].body[0]`.
    pub fn new(allocations: Vec<Allocation>, thunks: Vec<Thunk>) -> Result<Self> {
        let plan = Plan::new(&allocations, &thunks)?;
        Ok(Self(Arc::new(Parts { allocations, thunks, plan })))
    }

    /// Its allocations, by the index that regions have.
    pub fn allocations(&self) -> &[Allocation] {
        &self.0.allocations
    }

    /// The allocations that a run supplies, in the order of its arguments.
    pub fn arguments(&self) -> impl ExactSizeIterator<Item = &Allocation> {
        self.plan().arguments.iter().map(|argument| &self.0.allocations[argument.allocation])
    }

    /// Its thunks.
    pub fn thunks(&self) -> &[Thunk] {
        &self.0.thunks
    }

    /// The device memory that the temporaries of one run take together.
    pub fn arena_bytes(&self) -> usize {
        self.plan().arenas[0]
    }

    /// Whether it has kernel code of its own, which only
    /// [`initialize_unchecked`](Self::initialize_unchecked) accepts.
    pub fn carries_code(&self) -> bool {
        self.plan().carries_code
    }

    /// Loads its constants and kernels on a device, and makes its plans. It refuses what could
    /// touch memory that it has not declared: a kernel that is not a safe Rust function, and a
    /// custom call to C.
    pub fn initialize(&self, executor: &Executor) -> Result<Executable> {
        self.initialize_with(executor, &InitOptions::new())
    }

    /// Like [`initialize`](Self::initialize), with options.
    pub fn initialize_with(
        &self,
        executor: &Executor,
        options: &InitOptions,
    ) -> Result<Executable> {
        Executable::new(self, executor, options, false)
    }

    /// Like [`initialize_with`](Self::initialize_with), but it takes any kernel and custom call.
    ///
    /// # Safety
    ///
    /// With any arguments that the executable is run on, each of those has no data race, reads
    /// only its operands, and writes only those that it declares as written. Each host library
    /// among its kernels' forms can be [trusted](se_core::kernel::Image::trusted).
    pub unsafe fn initialize_unchecked(
        &self,
        executor: &Executor,
        options: &InitOptions,
    ) -> Result<Executable> {
        Executable::new(self, executor, options, true)
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (allocations, thunks) = (self.allocations().len(), self.thunks().len());
        write!(f, "Program({allocations} allocations, {thunks} thunks)")
    }
}
