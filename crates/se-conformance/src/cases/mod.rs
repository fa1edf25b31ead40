//! The cases, by group. A case's name is that of its file and its function.

use crate::check::Outcome;
use crate::context::Context;

pub(crate) type Run = fn(&Context) -> Outcome;

/// Lists the cases of a file. One that is left out is dead code, which the compiler reports.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub(super) const CASES: &[(&str, $crate::cases::Run)] = &[$((stringify!($case), $case)),*];
    };
}

/// Lists the files of a folder, each a group of cases.
macro_rules! groups {
    ($($group:ident),* $(,)?) => {
        pub(super) const GROUPS: &[(&str, &[(&str, $crate::cases::Run)])] =
            &[$((stringify!($group), $group::CASES)),*];
    };
}

mod allocator;
mod background;
mod buffer;
mod callback;
mod checking;
mod collectives;
mod commands;
mod copy;
mod event;
mod failure;
mod fill;
mod fourier;
mod host_memory;
mod interop;
mod launch;
mod lifetime;
mod linalg;
mod model;
mod module;
mod neural;
mod observing;
mod order;
mod peer;
mod platform;
mod plugin;
mod pool;
mod programs;
mod random;
mod recurrent;
mod rust_kernel;
mod stream;

groups![
    platform,
    copy,
    fill,
    buffer,
    host_memory,
    stream,
    callback,
    event,
    order,
    failure,
    background,
    pool,
    allocator,
    peer,
    module,
    launch,
    rust_kernel,
    lifetime,
    model,
    plugin,
    checking
];

/// Every case with its name. The groups that others rest on come first.
pub(crate) fn all() -> impl Iterator<Item = (String, Run)> {
    let groups = [
        GROUPS,
        commands::GROUPS,
        linalg::GROUPS,
        fourier::GROUPS,
        random::GROUPS,
        neural::GROUPS,
        recurrent::GROUPS,
        collectives::GROUPS,
        programs::GROUPS,
        observing::GROUPS,
        interop::GROUPS,
    ]
    .concat();
    groups.into_iter().flat_map(|(group, cases)| {
        cases.iter().map(move |&(name, run)| (format!("{group}::{name}"), run))
    })
}

/// What nearly every case uses.
mod prelude {
    pub(super) use se_core::{Capability, ErrorKind};

    pub(super) use crate::check::{Outcome, Stop, ensure, equal, fails, holds, invalid};
    pub(super) use crate::check::{race, same, words};
    pub(super) use crate::context::Context;
    pub(super) use crate::gate::{Gate, Reply, failure, is_stuck, reports};
}
