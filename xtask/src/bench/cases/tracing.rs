//! What tracing costs.

use super::{Case, Peer, Program, Unit, peer, timed};

const UNTRACED: Peer = Peer { case: Some("gpt2_token"), ..peer("untraced", Program::Generate) };

const fn alone(name: &'static str) -> Case {
    Case { name, ours: Program::Se, unit: Unit::Seconds, peers: &[], target: None }
}

pub(super) const CASES: &[Case] = &[
    timed("gpt2_token_traced", Program::GenerateTraced, &[UNTRACED], 1.05),
    alone("launch_listened"),
    alone("launch_traced"),
];
