//! The table of cases and targets.

mod collectives;
mod convolution;
mod linalg;
mod opencl;
mod programs;
mod recurrent;
mod spectral;
mod tracing;
mod training;

use super::program::Program;
use crate::python::{JAX, POCL, TORCH};

/// One row of the report. Smaller figures are better.
pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) ours: Program,
    pub(super) unit: Unit,
    pub(super) peers: &'static [Peer],
    /// The greatest acceptable ratio of our figure to the best peer's.
    pub(super) target: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Seconds,
    Bytes,
}

/// Something that a case is compared with.
pub(super) struct Peer {
    pub(super) label: &'static str,
    pub(super) program: Program,
    /// What to ask the program for, if not the case's name.
    pub(super) case: Option<&'static str>,
    /// A figure of our program by which the peer's is multiplied.
    pub(super) times: Option<&'static str>,
    /// Shown, but not part of the ratio.
    pub(super) is_context: bool,
}

const fn peer(label: &'static str, program: Program) -> Peer {
    Peer { label, program, case: None, times: None, is_context: false }
}

const fn timed(name: &'static str, ours: Program, peers: &'static [Peer], target: f64) -> Case {
    Case { name, ours, unit: Unit::Seconds, peers, target: Some(target) }
}

const GEMM: &[Peer] = &[
    peer("OpenBLAS", Program::Python(&JAX, "numpy_gemm.py")),
    peer("PyTorch", Program::Python(&TORCH, "torch_gemm.py")),
    peer("faer", Program::RustPeers),
];
const TORCH_GPT2: Peer = peer("PyTorch", Program::Python(&TORCH, "torch_gpt2.py"));
const READING: Peer = Peer {
    case: Some("read_byte"),
    times: Some("gpt2_weight_bytes"),
    ..peer("reading the weights", Program::RustPeers)
};
const WEIGHTS_FILE: Peer = peer("the weights file", Program::Python(&TORCH, "weights_size.py"));
const CLOSURES: Peer = peer("boxed closures", Program::RustPeers);
const XLA: Peer = peer("XLA:CPU", Program::Python(&JAX, "jax_launch.py"));
const PLAIN_LOOP: Peer = peer("a plain loop", Program::RustPeers);
const OPENCL: Peer = peer("PoCL", Program::Python(&POCL, "pocl_kernels.py"));
/// Ours and cudarc in turns, on the simulated driver that does nothing.
const GPU_LAUNCH: Program = Program::Bench("launch");
const CUDARC: Peer = Peer { case: Some("cudarc"), ..peer("cudarc", GPU_LAUNCH) };
const UNTRACKED: Peer = Peer {
    case: Some("cudarc_untracked"),
    is_context: true,
    ..peer("cudarc leaving streams unordered", GPU_LAUNCH)
};
const BUILDING: Peer = Peer { case: Some("build_cudarc"), ..peer("cudarc", Program::Build) };
const FEW_LIVE: Peer = Peer { case: Some("alloc"), ..peer("our alloc", Program::Se) };

const RUNTIME: &[Case] = &[
    // At least 90% of the read bandwidth.
    timed(
        "gpt2_token",
        Program::Generate,
        &[READING, Peer { is_context: true, ..TORCH_GPT2 }],
        1.0 / 0.9,
    ),
    timed("gpt2_prompt_128", Program::Generate, &[TORCH_GPT2], 0.6),
    Case {
        unit: Unit::Bytes,
        ..timed("gpt2_peak_memory", Program::Generate, &[WEIGHTS_FILE], 1.5)
    },
    timed("gemm_64x64x64", Program::Se, GEMM, 1.0),
    timed("gemm_256x256x256", Program::Se, GEMM, 1.0),
    timed("gemm_1024x1024x1024", Program::Se, GEMM, 1.0),
    timed("gemm_2048x2048x2048", Program::Se, GEMM, 1.0),
    timed("gemm_128x3072x768", Program::Se, GEMM, 1.0),
    timed("launch", Program::Se, &[CLOSURES], 0.5),
    timed("launch_wait", Program::Se, &[XLA], 0.15),
    Case { name: "alloc", ours: Program::Se, unit: Unit::Seconds, peers: &[], target: None },
    // The same cost, give or take the noise of a timing.
    timed("alloc_100000_live", Program::Se, &[FEW_LIVE], 1.1),
    timed("portable_saxpy", Program::Se, &[PLAIN_LOOP], 1.0 / 0.8),
    timed("portable_reduction", Program::Se, &[OPENCL], 1.0),
    timed("gpu_launch", GPU_LAUNCH, &[CUDARC, UNTRACKED], 0.5),
    timed("build_cuda", Program::Build, &[BUILDING], 2.0),
];

/// Every case, in the order of the report.
pub(super) fn all() -> impl Iterator<Item = &'static Case> {
    [
        RUNTIME,
        linalg::CASES,
        spectral::CASES,
        convolution::CASES,
        recurrent::CASES,
        programs::CASES,
        collectives::CASES,
        training::CASES,
        tracing::CASES,
        opencl::CASES,
    ]
    .into_iter()
    .flatten()
}

impl Case {
    /// The part of the name before the first underscore. A family's contenders run back to back.
    pub(super) fn family(&self) -> &'static str {
        self.name.split('_').next().unwrap_or(self.name)
    }

    /// Each program that this case needs, with what to ask it for.
    pub(super) fn requests(&self) -> impl Iterator<Item = (Program, &'static str)> {
        let peers = self.peers.iter().map(|peer| (peer.program, peer.case.unwrap_or(self.name)));
        std::iter::once((self.ours, self.name)).chain(peers)
    }
}
