//! `y += a·x` in cache, as a plain loop that the compiler vectorizes.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::timing::{Timings, median};

const LEN: usize = 1 << 16;
const STOP: usize = usize::MAX;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([f32; 16]);

#[repr(align(128))]
struct Counter(AtomicUsize);

/// The time of one pass, on one thread and on all.
pub fn time(threads: usize) -> Timings {
    let mut counts = vec![1, threads];
    counts.dedup();
    counts
        .into_iter()
        .map(|count| (format!("{count} of {threads} threads"), time_on(count)))
        .collect()
}

/// Each thread keeps a part of its own, and spins between passes, as the next may need the last.
fn time_on(threads: usize) -> f64 {
    let part = || {
        let lines = vec![Line([1.0; 16]); (LEN / 16).div_ceil(threads)];
        let (x, mut y) = (lines.clone(), lines);
        move || saxpy(black_box(&mut y), black_box(&x), black_box(2.0))
    };
    let [started, ended] = [0; 2].map(|count| Counter(AtomicUsize::new(count)));
    let after = |counter: &Counter, seen: usize| loop {
        match counter.0.load(Ordering::Acquire) {
            count if count >= seen => break count,
            _ => spin_loop(),
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|| {
                let mut work = part();
                for _ in (1..).take_while(|&pass| after(&started, pass) != STOP) {
                    work();
                    ended.0.fetch_add(1, Ordering::Release);
                }
            });
        }
        let (mut work, mut pass) = (part(), 0);
        let seconds = median(|| {
            pass += 1;
            started.0.store(pass, Ordering::Release);
            work();
            after(&ended, pass * (threads - 1));
        });
        started.0.store(STOP, Ordering::Release);
        seconds
    })
}

fn saxpy(y: &mut [Line], x: &[Line], a: f32) {
    #[inline(always)]
    fn plain(y: &mut [Line], x: &[Line], step: impl Fn(f32, f32) -> f32) {
        // Over the lines themselves, the compiler vectorizes AVX-512 across them, with gathers.
        // SAFETY: a line is 16 `f32` with no padding.
        let (y, x) = unsafe { (y.align_to_mut::<f32>().1, x.align_to::<f32>().1) };
        for (y, x) in y.iter_mut().zip(x) {
            *y = step(*x, *y);
        }
    }
    #[cfg(target_arch = "x86_64")]
    {
        /// # Safety
        /// The CPU must have `avx512f`.
        #[target_feature(enable = "avx512f")]
        fn avx512(y: &mut [Line], x: &[Line], a: f32) {
            plain(y, x, |x, y| a.mul_add(x, y));
        }
        /// # Safety
        /// The CPU must have `avx2,fma`.
        #[target_feature(enable = "avx2,fma")]
        fn avx2(y: &mut [Line], x: &[Line], a: f32) {
            plain(y, x, |x, y| a.mul_add(x, y));
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the CPU has the instructions.
            return unsafe { avx512(y, x, a) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the CPU has the instructions.
            return unsafe { avx2(y, x, a) };
        }
    }
    plain(y, x, |x, y| a * x + y);
}
