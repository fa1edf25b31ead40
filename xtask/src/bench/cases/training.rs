//! Data-parallel training: the time of a step, in which each replica learns from 32 images.

use super::{Case, Peer, Program, Unit, peer};
use crate::python::TORCH;

const PYTORCH: &[Peer] = &[peer("PyTorch", Program::Python(&TORCH, "torch_train.py"))];

const fn step(name: &'static str) -> Case {
    Case { name, ours: Program::Train, unit: Unit::Seconds, peers: PYTORCH, target: None }
}

pub(super) const CASES: &[Case] = &[step("train_1"), step("train_2")];
