//! The gradient of a maximum whose windows lie side by side and cover the input, in one pass.
//!
//! Each element of dx is then under one window, so that window's task can write it.

use std::mem::MaybeUninit;

use super::{FEW_TAPS, Job, PoolingMode, Window, beats, offset};
use crate::nn::math::Math;
use crate::pool::Shared;
use crate::simd::{Real, enter, inlined};

/// The channels that are taken at a time.
const GROUP: usize = 8;

impl Job<'_> {
    pub(super) fn is_adjacent_maximum<M: Math>(&self, _: M) -> bool {
        let covers = |axis: &Window| {
            (axis.stride, axis.padding, axis.input) == (axis.taps, 0, axis.output * axis.taps)
        };
        self.pooling.mode == PoolingMode::Max
            && self.pooling.axes.iter().all(covers)
            && self.has_small_windows_of_rows::<M::Scalar>()
    }

    /// Computes dx, which is at `self.x`, from dy at `self.y`.
    ///
    /// # Safety
    ///
    /// As for [`Pooling::backward`](super::Pooling::backward), and it
    /// [is an adjacent maximum](Self::is_adjacent_maximum).
    pub(super) unsafe fn adjacent_backward<M: Math>(&self, math: M, x: *const u8) {
        let x = Shared(x.cast_mut().cast::<M::Scalar>());
        // SAFETY: the taps of a run lie within x and dx, and no other run has them.
        self.for_runs(self.pooling.axes.map(|axis| axis.output), &|at, len| unsafe {
            enter!(math, {
                let (mut taps, mut count) = ([MaybeUninit::<usize>::uninit(); FEW_TAPS], 0);
                inlined!(Self::for_taps, self, (at, len), |_, position, _| {
                    taps[count].write(offset(position, self.pooling.x));
                    count += 1;
                });
                let taps = std::slice::from_raw_parts(taps.as_ptr().cast::<usize>(), count);
                let dy = self.y.cast::<M::Scalar>().add(offset(at, self.pooling.y));
                let from = |at| [x.get().add(at), dy.add(at), self.x.cast::<M::Scalar>().add(at)];
                let whole = len - len % GROUP;
                for channel in (0..whole).step_by(GROUP) {
                    route::<_, GROUP>(taps, from(channel));
                }
                for channel in whole..len {
                    route::<_, 1>(taps, from(channel));
                }
            });
        });
    }
}

/// Gives each of `N` gradients to the tap that won its maximum, and zero to the others.
///
/// # Safety
///
/// There is a tap. `N` elements are readable at `dy` and at each tap of `x`, and writable at `dx`'s.
#[inline(always)]
unsafe fn route<T: Real, const N: usize>(taps: &[usize], [x, dy, dx]: [*mut T; 3]) {
    // SAFETY: promised by the caller.
    let read = |from: *mut T, at: usize| unsafe { from.add(at).cast::<[T; N]>().read() };
    let (mut most, mut winners) = (read(x, taps[0]), [0u32; N]);
    for (tap, &at) in (0..).zip(taps).skip(1) {
        let values = read(x, at);
        for lane in 0..N {
            let wins = beats(values[lane], most[lane]);
            most[lane] = if wins { values[lane] } else { most[lane] };
            winners[lane] = if wins { tap } else { winners[lane] };
        }
    }
    let gradients = read(dy, 0);
    for (tap, &at) in (0..).zip(taps) {
        let mut shares = gradients;
        for lane in 0..N {
            shares[lane] = if winners[lane] == tap { shares[lane] } else { T::ZERO };
        }
        // SAFETY: promised by the caller.
        unsafe { dx.add(at).cast::<[T; N]>().write(shares) };
    }
}
