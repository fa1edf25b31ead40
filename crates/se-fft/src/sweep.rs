//! A transform as a sequence of transforms along one axis, for plugins that work that way.

use std::cmp::Reverse;

use se_core::plugin::operand::Dimension;
use se_core::{Error, ErrorKind, Executor, Result};

use crate::FftKind;
use crate::plugin::FftProblem;

/// The memory that a [`Sweep`] reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The input. It is never named in place.
    Input,
    /// The output.
    Output,
    /// [`FftProblem::temporary_len`] complex numbers of the plugin's workspace.
    Temporary,
}

/// Where the lines of a [`Sweep`] lie. Strides count its own elements, real or complex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lines {
    /// The memory.
    pub place: Place,
    /// The elements in a line.
    pub len: usize,
    /// From one element of a line to the next.
    pub step: usize,
    /// From one line to the next, along each of [`Sweep::counts`].
    pub strides: [usize; 3],
}

/// The transform of every line along one axis. Where both sides have one place, each line replaces
/// itself and touches no other.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// The kind of each line's transform.
    pub kind: FftKind,
    /// Its length.
    pub length: usize,
    /// The lines along the batch and the other axes, with the nearest neighbours last.
    pub counts: [usize; 3],
    /// What is read.
    pub from: Lines,
    /// What is written.
    pub to: Lines,
    /// What the result is multiplied by.
    pub scale: f64,
}

type Side = (Place, [Dimension; 4]);

impl Sweep {
    fn new(kind: FftKind, axis: usize, from: Side, to: Side) -> Self {
        let mut others = [0, 1, 2].map(|other| other + usize::from(other >= axis));
        others.sort_by_key(|&other| (to.1[other].0 > 1, Reverse(to.1[other].1)));
        let lines = |(place, dimensions): Side| {
            let (len, step) = dimensions[axis];
            Lines { place, len, step, strides: others.map(|other| dimensions[other].1) }
        };
        let (counts, length) =
            (others.map(|other| to.1[other].0), from.1[axis].0.max(to.1[axis].0));
        Self { kind, length, counts, from: lines(from), to: lines(to), scale: 1.0 }
    }

    /// Checks that the device has memory for `copies` lines of complex numbers of `size` bytes,
    /// before a plugin fills tables of that order for a length that could never run.
    pub fn check_room(&self, executor: &Executor, size: usize, copies: usize) -> Result<()> {
        let (length, has) = (self.length, executor.description().memory_bytes.unwrap_or(u64::MAX));
        let needs = length as u128 * size as u128 * copies as u128;
        if needs <= has.into() {
            return Ok(());
        }
        let message = format!("a length of {length} needs {needs} bytes, but the device has {has}");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}

impl FftProblem {
    /// The complex numbers that its [sweeps](Self::sweeps) keep at [`Place::Temporary`].
    #[doc(hidden)]
    pub fn temporary_len(&self) -> usize {
        let has_other_axes = self.lengths().iter().rev().skip(1).any(|&length| length > 1);
        let needs_it = self.kind == FftKind::RealInverse && has_other_axes && !self.in_place;
        if needs_it { self.input.count() } else { 0 }
    }

    /// The sweeps that compute it, in order. They keep the input, unless it is in place.
    #[doc(hidden)]
    pub fn sweeps(&self) -> Vec<Sweep> {
        let place = if self.in_place { Place::Output } else { Place::Input };
        let output = (Place::Output, self.output.dimensions());
        let mut from = (place, self.input.dimensions());
        let complex = if self.kind.is_inverse() { FftKind::Inverse } else { FftKind::Forward };
        let (mut sweeps, mut spectrum) = (Vec::new(), output);
        if self.temporary_len() > 0 {
            let (mut dense, mut stride) = (from.1, 1);
            for dimension in dense.iter_mut().rev() {
                (dimension.1, stride) = (stride, stride * dimension.0);
            }
            spectrum = (Place::Temporary, dense);
        } else if self.kind == FftKind::RealInverse {
            spectrum = from;
        }
        let mut sweep = |kind, axis, to| {
            sweeps.push(Sweep::new(kind, axis, std::mem::replace(&mut from, to), to));
        };
        if self.kind != FftKind::RealInverse {
            sweep(self.kind, 3, output);
        }
        for axis in [2, 1].into_iter().filter(|&axis| output.1[axis].0 > 1) {
            sweep(complex, axis, spectrum);
        }
        if self.kind == FftKind::RealInverse {
            sweep(self.kind, 3, output);
        }
        sweeps.iter_mut().rev().take(1).for_each(|last| last.scale = self.scale);
        sweeps
    }
}
