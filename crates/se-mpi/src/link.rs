//! A rank's link: MPI compares the calls and spreads failures, and it or a vendor's library moves
//! the data.

use std::time::Duration;

use se_collective::plugin::{Call, Link, Step};
use se_core::{Error, ErrorKind, Result};

use crate::channel::{Channel, within};
use crate::lock;
use crate::transfer::Transfer;

pub(crate) struct MpiLink {
    pub(crate) channel: Channel,
    pub(crate) vendor: Option<Box<dyn Link>>,
}

// SAFETY: a transfer copies within this rank's operands, and writes all of its output. The vendor's
// link makes the same promise.
unsafe impl Link for MpiLink {
    unsafe fn run(&self, call: &Call, step: &Step<'_>) -> Result<()> {
        if self.channel.size() != step.size() {
            let message = "the ranks have asked for different groups";
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        }
        // SAFETY: promised by the caller.
        unsafe {
            match &self.vendor {
                Some(vendor) => vendor.run(call, step),
                None => Transfer::run(&self.channel, &mut lock(&self.channel.boxes), call, step),
            }
        }
    }

    fn supports(&self, call: &Call) -> Result<&'static str> {
        self.vendor.as_ref().map_or(Ok("staged"), |vendor| vendor.supports(call))
    }

    fn exchange(&self, own: &[u8], all: &mut [u8], step: &Step<'_>) -> Result<bool> {
        let gathered = self.channel.gather(own, &|| step.check())?;
        all.iter_mut().zip(gathered).for_each(|(to, byte)| *to = byte);
        Ok(true)
    }

    fn exchange_with(
        &self,
        peer: usize,
        own: &[u8],
        theirs: &mut [u8],
        step: &Step<'_>,
    ) -> Result<bool> {
        let all = self.channel.swap(own, [peer].into_iter(), &|| step.check())?;
        theirs.iter_mut().zip(&all[peer * own.len()..]).for_each(|(to, byte)| *to = *byte);
        Ok(true)
    }

    fn split(
        &self,
        place: Option<(usize, usize)>,
        timeout: Duration,
    ) -> Result<Option<Box<dyn Link>>> {
        let channel = self.channel.split(place, &within(timeout))?;
        let vendor = self.vendor.as_ref().map(|vendor| vendor.split(place, timeout));
        let vendor = vendor.transpose()?.flatten();
        Ok(channel.map(|channel| Box::new(Self { channel, vendor }) as _))
    }

    fn abort(&self, why: &Error) {
        if let Err(error) = self.channel.abort(why) {
            log::debug!("the other ranks were not told of a failure: {error}");
        }
        self.vendor.iter().for_each(|vendor| vendor.abort(why));
    }
}
