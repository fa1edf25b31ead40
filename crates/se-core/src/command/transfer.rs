//! A copy to or from ordinary host memory, which the caller can take back until it runs.

use std::any::Any;

use super::Shape;
use crate::Result;
use crate::backend::StreamBackend;
use crate::error::try_vec;
use crate::memory::DevicePtr;
use crate::sync::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Upload,
    Download,
}

/// The copy runs under the lock, so whoever holds the lock knows that the host's side is at rest.
pub(crate) struct Transfer {
    direction: Direction,
    host: Mutex<HostSide>,
    bytes: usize,
}

struct HostSide {
    /// `None` once the copy has run or been cancelled.
    ptr: Option<DevicePtr>,
    shape: Shape,
    /// What `ptr` points into, unless that is borrowed.
    owner: Option<Box<dyn Any + Send>>,
}

impl Transfer {
    /// # Safety
    ///
    /// `ptr` is valid for its side of `shape`: while `owner` lives or, without one, until the copy
    /// has run or been staged or cancelled.
    pub(crate) unsafe fn new(
        direction: Direction,
        ptr: DevicePtr,
        shape: Shape,
        owner: Option<Box<dyn Any + Send>>,
    ) -> Self {
        let host = Mutex::new(HostSide { ptr: Some(ptr), shape, owner });
        Self { direction, host, bytes: shape.width * shape.rows }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.direction {
            Direction::Upload => "upload",
            Direction::Download => "download",
        }
    }

    /// # Safety
    ///
    /// `device` is valid for its side of the copy until that is complete.
    pub(super) unsafe fn run(&self, stream: &dyn StreamBackend, device: DevicePtr) -> Result<()> {
        let mut host = self.host.lock();
        let Some(ptr) = host.ptr.take() else { return Ok(()) };
        // SAFETY: the host's side was promised to `new`, and the lock keeps it from being taken back.
        unsafe {
            match self.direction {
                Direction::Upload => stream.upload(&host.shape.between(ptr, device)),
                Direction::Download => stream.download(&host.shape.between(device, ptr)),
            }
        }
    }

    /// Makes an upload that has not run read from a copy of its source.
    pub(crate) fn stage(&self) -> Result<()> {
        let mut host = self.host.lock();
        let Some(ptr) = host.ptr else { return Ok(()) };
        let Shape { width, rows, src_pitch, .. } = host.shape;
        let mut copy = try_vec::<u8>(self.bytes)?;
        for row in 0..rows {
            // SAFETY: promised to `new`, since the copy has not run.
            copy.extend_from_slice(unsafe {
                std::slice::from_raw_parts(ptr.as_ptr::<u8>().add(row * src_pitch), width)
            });
        }
        host.ptr = Some(copy.as_ptr().into());
        host.shape.src_pitch = width;
        host.owner = Some(Box::new(copy));
        Ok(())
    }

    /// Makes sure that the host's side is never touched again, and hands back its owner.
    pub(crate) fn cancel(&self) -> Option<Box<dyn Any + Send>> {
        let mut host = self.host.lock();
        host.ptr = None;
        host.owner.take()
    }
}
