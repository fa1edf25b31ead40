//! A program whose arguments come with what they must hold after a run.

use se_core::{Args, DType, Element, Result};
use se_thunk::{ProgramBuilder, Region, Thunk};

use super::each_schedule;
use crate::cases::prelude::*;

/// Far above the rounding of a few `f32` operations on numbers near 1, and far below a wrong term.
const TOLERANCE: f64 = 1e-4;

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) program: ProgramBuilder,
    arguments: Vec<(Vec<u8>, Wanted)>,
}

enum Wanted {
    Bytes(Vec<u8>),
    Singles(Vec<f64>),
}

fn singles(numbers: &[f64]) -> Vec<f32> {
    numbers.iter().map(|&number| number as f32).collect()
}

impl Sheet {
    fn argument<T: Element>(&mut self, before: &[T], wanted: Wanted) -> Region {
        self.arguments.push((bytemuck::cast_slice(before).to_vec(), wanted));
        self.program.state(self.arguments.len().to_string(), T::DTYPE, &[before.len()])
    }

    /// Elements that must become these very bits.
    pub(super) fn exact<T: Element>(&mut self, before: &[T], after: &[T]) -> Region {
        self.argument(before, Wanted::Bytes(bytemuck::cast_slice(after).to_vec()))
    }

    /// Elements that must be kept.
    pub(super) fn kept<T: Element>(&mut self, elements: &[T]) -> Region {
        self.exact(elements, elements)
    }

    /// Like [`kept`](Self::kept), in `f32`.
    pub(super) fn input(&mut self, numbers: &[f64]) -> Region {
        self.kept(&singles(numbers))
    }

    /// The same, as an argument or as a constant.
    pub(super) fn weights(&mut self, numbers: &[f64], is_constant: bool) -> Result<Region> {
        if is_constant { self.program.literal(&singles(numbers)) } else { Ok(self.input(numbers)) }
    }

    /// Elements of `f32` that must come near to `after`.
    pub(super) fn update(&mut self, before: &[f64], after: &[f64]) -> Region {
        self.argument(&singles(before), Wanted::Singles(after.to_vec()))
    }

    /// Likewise, from NaN.
    pub(super) fn output(&mut self, wanted: &[f64]) -> Region {
        self.update(&vec![f64::NAN; wanted.len()], wanted)
    }

    pub(super) fn nothing(&mut self) -> Region {
        self.program.temporary(DType::F32, &[0])
    }

    pub(super) fn push(&mut self, thunk: impl Into<Thunk>) {
        self.program.push(thunk);
    }

    /// Runs it with each schedule. A failure names the argument, counting from 1.
    pub(super) fn check(self, cx: &Context) -> Outcome {
        each_schedule(cx, &self.program.build()?, |executable| {
            let buffers = self.arguments.iter().map(|(before, _)| cx.stream.upload(before));
            let (mut buffers, mut args) = (buffers.collect::<Result<Vec<_>>>()?, Args::new());
            buffers.iter_mut().for_each(|buffer| _ = args.write(buffer));
            executable.run(&cx.stream, &args)?;
            for ((buffer, (_, wanted)), number) in buffers.iter().zip(&self.arguments).zip(1..) {
                let got = cx.stream.download(buffer)?;
                match wanted {
                    Wanted::Bytes(wanted) => {
                        ensure!(got == *wanted, "argument {number} is {got:x?}, not {wanted:x?}");
                    }
                    Wanted::Singles(wanted) => {
                        let got: Vec<f32> =
                            got.chunks(4).map(bytemuck::pod_read_unaligned).collect();
                        let is_near = |(&a, b): (&f32, &f64)| {
                            (f64::from(a) - b).abs() <= TOLERANCE * b.abs().max(1.0)
                        };
                        let all_near = got.iter().zip(wanted).all(is_near);
                        ensure!(all_near, "argument {number} is {got:?}, not {wanted:?}");
                    }
                }
            }
            Ok(())
        })
    }
}

/// The gradient of `function` at `x`, by central differences.
pub(super) fn gradient(x: &[f64], function: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let at = |index: usize, step: f64| {
        let mut moved = x.to_vec();
        moved[index] += step;
        function(&moved)
    };
    (0..x.len()).map(|index| (at(index, 1e-5) - at(index, -1e-5)) / 2e-5).collect()
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `len` numbers between −1 and 1, with no pattern, that differ from those of another `seed`.
pub(super) fn numbers(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f64::from(random.f32() * 2.0 - 1.0)).collect()
}
