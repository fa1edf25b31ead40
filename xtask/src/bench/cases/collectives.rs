//! Collectives between host devices.

use super::{Case, Peer, Program, Unit, peer, timed};
use crate::python::{MPI, TORCH};

/// Each runs two processes on this machine.
const PEERS: &[Peer] = &[
    peer("gloo", Program::Python(&TORCH, "torch_all_reduce.py")),
    peer("MPI", Program::Python(&MPI, "mpi_all_reduce.py")),
];

pub(super) const CASES: &[Case] = &[
    Case {
        name: "allreduce_4kb",
        ours: Program::Se,
        unit: Unit::Seconds,
        peers: PEERS,
        target: None,
    },
    timed("allreduce_64mb", Program::Se, PEERS, 1.0),
];
