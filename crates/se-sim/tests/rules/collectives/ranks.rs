//! NCCL's and RCCL's calls under one set of names.

use se_cuda_sys::nccl;
use se_rocm_sys::rccl;

use crate::gpu::*;

pub(super) const INVALID_ARGUMENT: u32 = 4;
pub(super) const INVALID_USAGE: u32 = 5;
pub(super) const REMOTE_ERROR: u32 = 6;
pub(super) const IN_PROGRESS: u32 = 7;

macro_rules! ccl {
    ($gpu:expr, $function:ident $arguments:tt) => {
        match $gpu {
            Gpu::Cuda => status!(se_cuda_sys::nccl::load().unwrap(), $function $arguments),
            Gpu::Hip => status!(se_rocm_sys::rccl::load().unwrap(), $function $arguments),
        }
    };
}

pub(super) use ccl;

/// A rank on the device of its number, with a stream and 64 bytes each of input and output.
#[derive(Clone, Copy)]
pub(super) struct Rank {
    pub(super) gpu: Gpu,
    pub(super) comm: usize,
    pub(super) stream: usize,
    pub(super) x: usize,
    pub(super) y: usize,
}

impl Gpu {
    pub(super) fn unique_id(self) -> [u8; 128] {
        let mut id = [0; 128];
        assert_eq!(ccl!(self, ncclGetUniqueId((&raw mut id).cast())), 0);
        id
    }

    /// The status, and a rank on the current device whose input is 10 × `rank` + 1, 2, 3...
    pub(super) fn join(self, id: [u8; 128], [rank, size]: [i32; 2], blocking: i32) -> (u32, Rank) {
        let (stream, mut comm, internal) = (self.stream(), 0usize, id.map(|byte| byte as _));
        let x = self.upload(&Vec::from_iter((1..=16).map(|n| 10 * rank + n)), stream);
        let y = self.alloc(64);
        assert_eq!(self.sync(stream), 0);
        // The first release with a configuration had only this much of it.
        let mut config: [u64; 3] = [24, 21400 << 32 | 0xcafe_beef, 1 << 63 | blocking as u64];
        let (place, config) = (&raw mut comm, &raw mut config);
        let status = match self {
            Self::Cuda => status!(
                nccl::load().unwrap(),
                ncclCommInitRankConfig(
                    place.cast(),
                    size,
                    nccl::ncclUniqueId { internal },
                    rank,
                    config.cast()
                )
            ),
            Self::Hip => status!(
                rccl::load().unwrap(),
                ncclCommInitRankConfig(
                    place.cast(),
                    size,
                    rccl::ncclUniqueId { internal },
                    rank,
                    config.cast()
                )
            ),
        };
        (status, Rank { gpu: self, comm, stream, x, y })
    }

    /// The status of the group's end.
    pub(super) fn group(self, calls: impl FnOnce()) -> u32 {
        assert_eq!(ccl!(self, ncclGroupStart()), 0);
        calls();
        ccl!(self, ncclGroupEnd())
    }

    pub(super) fn ranks<const N: usize>(self, blocking: i32) -> [Rank; N] {
        let (id, mut ranks) = (self.unique_id(), None);
        let join = |rank| {
            self.select(rank as i32);
            self.join(id, [rank as i32, N as i32], blocking).1
        };
        let status = self.group(|| ranks = Some(std::array::from_fn(join)));
        assert_eq!(status, if blocking == 1 { 0 } else { IN_PROGRESS });
        ranks.inspect(|ranks: &[Rank; N]| assert_eq!(ranks.map(Rank::settle), [0; N])).unwrap()
    }

    /// Makes one call on each rank in a group, and waits until the kernels are queued.
    pub(super) fn all(self, ranks: &[Rank], call: impl Fn(i32, Rank) -> u32) {
        match self.group(|| (0..).zip(ranks).for_each(|(at, &it)| assert_eq!(call(at, it), 0))) {
            IN_PROGRESS => ranks.iter().for_each(|rank| assert_eq!(rank.settle(), 0)),
            status => assert_eq!(status, 0),
        }
    }
}

impl Rank {
    pub(super) fn state(self) -> u32 {
        made(|p| ccl!(self.gpu, ncclCommGetAsyncError(self.comm as _, p.cast()))) as u32
    }

    /// The state once it is no longer in progress.
    pub(super) fn settle(self) -> u32 {
        std::iter::repeat_with(|| self.state()).find(|&state| state != IN_PROGRESS).unwrap()
    }

    pub(super) fn reduce(self, count: usize, element: u32, how: u32) -> u32 {
        let Self { gpu, comm, stream, x, y } = self;
        ccl!(gpu, ncclAllReduce(x as _, y as _, count, element, how, comm as _, stream as _))
    }

    pub(super) fn sum(self, count: usize) -> u32 {
        self.reduce(count, nccl::ncclInt32, nccl::ncclSum)
    }

    pub(super) fn gather(self, count: usize) -> u32 {
        let Self { gpu, comm, stream, x, y } = self;
        ccl!(gpu, ncclAllGather(x as _, y as _, count, nccl::ncclInt32, comm as _, stream as _))
    }

    pub(super) fn scatter(self, count: usize) -> u32 {
        let Self { gpu, comm, stream, x, y } = self;
        ccl!(gpu, ncclReduceScatter(x as _, y as _, count, 2, 0, comm as _, stream as _))
    }

    pub(super) fn broadcast(self, count: usize, root: i32) -> u32 {
        let Self { gpu, comm, stream, x, y } = self;
        ccl!(gpu, ncclBroadcast(x as _, y as _, count, 2, root, comm as _, stream as _))
    }

    pub(super) fn send(self, count: usize, to: i32) -> u32 {
        ccl!(self.gpu, ncclSend(self.x as _, count, 2, to, self.comm as _, self.stream as _))
    }

    pub(super) fn receive(self, count: usize, from: i32) -> u32 {
        ccl!(self.gpu, ncclRecv(self.y as _, count, 2, from, self.comm as _, self.stream as _))
    }

    pub(super) fn output<T: Clone + Default>(self, count: usize) -> Vec<T> {
        self.gpu.download(self.y, count, self.stream)
    }

    pub(super) fn abort(self) -> u32 {
        ccl!(self.gpu, ncclCommAbort(self.comm as _))
    }

    pub(super) fn destroy(self) -> u32 {
        ccl!(self.gpu, ncclCommDestroy(self.comm as _))
    }

    pub(super) fn finalize(self) -> u32 {
        ccl!(self.gpu, ncclCommFinalize(self.comm as _))
    }
}
