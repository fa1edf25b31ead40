//! Fills.

use super::Stream;
use crate::backend::Fill;
use crate::command::Op;
use crate::command_buffer::Work;
use crate::order::Access;
use crate::{Args, Error, Pod, Result, Slice, SliceMut};

impl Stream {
    /// Sets every byte to zero.
    pub fn zero<'a, T: Pod>(&self, dst: impl Into<SliceMut<'a, T>>) -> Result<()> {
        self.fill_as("zero", dst.into().bytes().into(), Fill::Byte(0))
    }

    /// Sets every byte to `pattern`.
    pub fn fill8<'a, T: Pod>(&self, dst: impl Into<SliceMut<'a, T>>, pattern: u8) -> Result<()> {
        self.fill_as("fill8", dst.into().bytes().into(), Fill::Byte(pattern))
    }

    /// Sets every 32-bit word to `pattern`. The address and the size must be multiples of four.
    pub fn fill32<'a, T: Pod>(&self, dst: impl Into<SliceMut<'a, T>>, pattern: u32) -> Result<()> {
        self.fill_as("fill32", dst.into().bytes().into(), Fill::Word(pattern))
    }

    /// Sets every element to `value`. One that is not a repeated 32-bit word takes several
    /// commands, so another thread must not write the range meanwhile.
    pub fn fill<'a, T: Pod>(&self, dst: impl Into<SliceMut<'a, T>>, value: T) -> Result<()> {
        let mut dst = dst.into();
        let bytes = bytemuck::bytes_of(&value);
        let word: [u8; 4] = std::array::from_fn(|index| bytes[index % bytes.len()]);
        let repeats = |period: usize| bytes.iter().enumerate().all(|(i, &b)| b == word[i % period]);
        if repeats(1) || dst.is_empty() {
            return self.fill_as("fill", dst.bytes().into(), Fill::Byte(word[0]));
        }
        let divides = bytes.len().is_multiple_of(4) || bytes.len() == 2;
        if divides && repeats(4) && is_word_aligned(dst.as_slice().bytes()) {
            return self.fill_as("fill", dst.bytes().into(), Fill::Word(u32::from_ne_bytes(word)));
        }
        // No device has a wider fill, so upload a run of elements and keep doubling it.
        let mut done = dst.len().min((4096 / bytes.len()).max(1));
        self.upload_into(&vec![value; done], dst.reborrow().slice(..done)?)?;
        while done < dst.len() {
            let more = done.min(dst.len() - done);
            let (front, back) = dst.reborrow().split_at(done)?;
            self.copy(front.slice(..more)?, back.slice(..more)?)?;
            done += more;
        }
        Ok(())
    }

    /// Takes over a range as a fill would, but writes nothing: its contents no longer matter, and
    /// failed work that left it unwritten is forgotten.
    ///
    /// # Safety
    ///
    /// Each byte of it has been written at some time, or is written before it is next read.
    pub unsafe fn discard<'a, T: Pod>(&self, range: impl Into<SliceMut<'a, T>>) -> Result<()> {
        self.doing("discard", || {
            let mut args = Args::new();
            self.check_devices(args.buffer::<T>(range.into().into(), Access::Overwrite))?;
            // SAFETY: the command does nothing.
            unsafe {
                match self.recording() {
                    Some(recording) => return recording.add(Work::Join, &args),
                    None => self.enqueue(Op::Join, &args),
                }
            };
            Ok(())
        })
    }

    /// `dst` came from a `SliceMut`.
    fn fill_as(&self, operation: &str, dst: Slice<'_, u8>, pattern: Fill) -> Result<()> {
        self.doing(operation, || {
            let mut args = Args::new();
            args.buffer(dst, Access::Overwrite);
            self.check_devices(&args)?;
            if dst.is_empty() {
                return Ok(());
            }
            if matches!(pattern, Fill::Word(_)) && !is_word_aligned(dst) {
                return Err(Error::invalid(format!(
                    "the size ({} bytes) and the address ({:?}) must both be multiples of four",
                    dst.len(),
                    dst.device_ptr()
                )));
            }
            // SAFETY: the operand is this device's, and suits the pattern.
            unsafe {
                match self.recording() {
                    Some(recording) => return recording.add(Work::Fill(pattern), &args),
                    None => self.enqueue(Op::Fill(pattern), &args),
                }
            };
            Ok(())
        })
    }
}

fn is_word_aligned(bytes: Slice<'_, u8>) -> bool {
    bytes.len().is_multiple_of(4) && bytes.is_aligned(4)
}
