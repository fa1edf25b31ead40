//! Copies between buffers.

use super::{Pitch, Stream};
use crate::command::Op;
use crate::command_buffer::Work;
use crate::order::Access;
use crate::{Args, Error, Executor, Pod, Result, Slice, SliceMut};

impl Stream {
    /// Copies between two equally long ranges of this device that don't overlap, in any spaces.
    pub fn copy<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.copy_as("copy", src.into(), dst.into().into(), None, false)
    }

    /// Copies a rectangle between two ranges of this device. From its first element to its last,
    /// one side must not overlap the other.
    pub fn copy_2d<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: impl Into<SliceMut<'a, T>>,
        pitch: Pitch,
    ) -> Result<()> {
        self.copy_as("copy_2d", src.into(), dst.into().into(), Some(pitch), false)
    }

    /// Like [`copy`](Self::copy), but each side may be on any device of this stream's platform.
    /// It needs no peer access, though it may be faster with it.
    pub fn copy_peer<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        self.copy_as("copy_peer", src.into(), dst.into().into(), None, true)
    }

    /// Like [`copy_2d`](Self::copy_2d), but each side may be on any device of this stream's platform.
    pub fn copy_peer_2d<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: impl Into<SliceMut<'a, T>>,
        pitch: Pitch,
    ) -> Result<()> {
        self.copy_as("copy_peer_2d", src.into(), dst.into().into(), Some(pitch), true)
    }

    /// `dst` came from a `SliceMut`.
    fn copy_as<T: Pod>(
        &self,
        operation: &str,
        src: Slice<'_, T>,
        dst: Slice<'_, T>,
        pitch: Option<Pitch>,
        between_devices: bool,
    ) -> Result<()> {
        self.doing(operation, || {
            for (name, side) in
                [("the source", src.allocation), ("the destination", dst.allocation)]
            {
                self.check_parameter(name, side)?;
                if !(between_devices && side.device.id.instance == self.device().id.instance) {
                    self.check_device(name, side)?;
                }
            }
            let pitch = pitch.map_or_else(|| Pitch::whole(src.len(), dst.len()), Ok)?;
            let Some(layout) = pitch.check(size_of::<T>(), src.len(), dst.len())? else {
                return Ok(());
            };
            let (src, dst) = (src.slice(..layout.src_len)?, dst.slice(..layout.dst_len)?);
            if src.overlaps(dst) {
                return Err(Error::invalid("the source and the destination overlap")
                    .with_help("copy through a temporary buffer"));
            }
            let mut args = Args::new();
            args.read(src).buffer(dst, layout.dst_access);
            self.check_order(&args.uses)?;
            // SAFETY: the shape fits both operands, which the platform can address and are disjoint.
            unsafe {
                match self.recording() {
                    Some(recording) => return recording.add(Work::Copy(layout.shape), &args),
                    None => self.enqueue(Op::Copy(layout.shape), &args),
                }
            };
            Ok(())
        })
    }
}

impl Executor {
    /// Copies between buffers on any devices of this platform, after the work that they are
    /// waiting for, and blocks until it is done.
    pub fn copy_blocking<'a, T: Pod>(
        &self,
        src: impl Into<Slice<'a, T>>,
        dst: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (src, dst) = (src.into(), dst.into());
        self.await_operand("copy", src, Access::Read)?;
        self.await_operand("copy", dst.as_slice(), Access::Overwrite)?;
        self.blocking(|stream| stream.copy_peer(src, dst))
    }
}
