//! Looking at a device's memory, and marking it, through one of its streams.

use std::ops::Range;

use crate::Result;
use crate::backend::{CopyRegion, Fill, StreamBackend};
use crate::error::try_vec;
use crate::memory::DevicePtr;

/// Fills guard zones and freed memory. It is a NaN as an `f32`, `f16` or `bf16`, so that a stray read
/// shows. As an `f32` it is a signalling one, so that `x[i] += y` changes it.
const MARK: u32 = 0xffa5_ffa5;
/// How much is compared at a time.
const PIECE: usize = 256 << 10;

/// A stream that only the caller is giving work to.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a>(pub(super) &'a dyn StreamBackend);

impl Probe<'_> {
    /// # Safety
    ///
    /// The range is allocated.
    pub(super) unsafe fn read(self, ptr: DevicePtr, bytes: usize) -> Result<Vec<u8>> {
        let mut copy = try_vec::<u8>(bytes)?;
        if bytes > 0 {
            // SAFETY: both sides are this long, and a download that succeeds writes all of it.
            unsafe {
                self.0.download(&CopyRegion::linear(ptr, copy.as_mut_ptr().into(), bytes))?;
                copy.set_len(bytes);
            }
        }
        Ok(copy)
    }

    /// The first byte from `ptr` on that differs from `expected`.
    ///
    /// # Safety
    ///
    /// As many bytes are allocated.
    pub(super) unsafe fn compare(
        self,
        ptr: DevicePtr,
        expected: &[u8],
    ) -> Result<Option<DevicePtr>> {
        for (index, expected) in expected.chunks(PIECE).enumerate() {
            let start = ptr.offset(index * PIECE);
            // SAFETY: promised by the caller.
            let found = unsafe { self.read(start, expected.len())? };
            if found != expected {
                let at = found.iter().zip(expected).position(|(a, b)| a != b);
                return Ok(at.map(|at| start.offset(at)));
            }
        }
        Ok(None)
    }

    /// Enqueues a fill with the mark.
    ///
    /// # Safety
    ///
    /// The range is allocated and free to be overwritten, and both ends are multiples of four.
    pub(super) unsafe fn mark(self, range: Range<DevicePtr>) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe { self.0.fill(range.start, length(&range), Fill::Word(MARK)) }
    }

    /// The first byte of a range that has lost the mark.
    ///
    /// # Safety
    ///
    /// The range is allocated.
    pub(super) unsafe fn unmarked(self, range: Range<DevicePtr>) -> Result<Option<DevicePtr>> {
        let marks = marks(range.start, length(&range).min(PIECE));
        for start in (0..length(&range)).step_by(PIECE) {
            let bytes = PIECE.min(length(&range) - start);
            // SAFETY: promised by the caller.
            if let Some(at) = unsafe { self.compare(range.start.offset(start), &marks[..bytes])? } {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Puts the mark back on a range with any ends, so that nobody else is blamed for its loss.
    ///
    /// # Safety
    ///
    /// The range is allocated, and free to be overwritten.
    pub(super) unsafe fn repair(self, range: Range<DevicePtr>) -> Result<()> {
        let marks = marks(range.start, length(&range));
        let region = CopyRegion::linear(marks.as_ptr().into(), range.start, marks.len());
        // SAFETY: promised by the caller.
        unsafe { self.0.upload(&region)? };
        self.0.synchronize()
    }
}

fn length(range: &Range<DevicePtr>) -> usize {
    (range.end.address() - range.start.address()) as usize
}

/// What `bytes` of marked memory hold from `start` on.
fn marks(start: DevicePtr, bytes: usize) -> Vec<u8> {
    let mut word = MARK.to_ne_bytes();
    word.rotate_left((start.address() % 4) as usize);
    let mut marks = word.repeat(bytes.div_ceil(4));
    marks.truncate(bytes);
    marks
}
