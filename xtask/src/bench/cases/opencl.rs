//! The OpenCL back end, in turns with its peers on the PoCL that `ci/vendor` installs.

use super::{Case, Peer, Program, peer, timed};

const BENCH: Program = Program::Bench("opencl_peers");
const RAW: Peer = Peer { case: Some("opencl_launch_raw"), ..peer("raw OpenCL calls", BENCH) };
const PLAIN: Peer = Peer {
    case: Some("opencl_launch_plain"),
    is_context: true,
    ..peer("the same on a queue that can't time", BENCH)
};
const CLBLAST: Peer = Peer { case: Some("opencl_gemm_1024_clblast"), ..peer("CLBlast", BENCH) };

pub(super) const CASES: &[Case] = &[
    timed("opencl_launch", BENCH, &[RAW, PLAIN], 1.15),
    timed("opencl_gemm_1024", BENCH, &[CLBLAST], 1.0),
];
