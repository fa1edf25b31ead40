//! The trace's clock, and placing a device's timestamps on it.

use std::sync::LazyLock;
use std::time::Instant;

use crate::backend::{StreamBackend, TimestampBackend};
use crate::error::contain;

/// A driver gives intervals as `f32`, so they are measured from a timestamp no older than this.
const RENEW_AFTER: u64 = 250_000_000;

/// Nanoseconds since this was first called.
pub(super) fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// A point in a stream's work.
pub(super) struct Mark {
    /// When the host made it. The device can't reach it sooner.
    made: u64,
    timestamp: Option<Box<dyn TimestampBackend>>,
    /// Whether the device may reach it later.
    is_queued: bool,
}

/// When a mark was reached.
#[derive(Clone, Copy)]
pub(super) struct Time {
    pub(super) at: u64,
    /// False if the device could not tell, so that this is when it was given the work.
    pub(super) is_measured: bool,
}

impl Mark {
    /// After the work that a queued stream has been given, or with `None` the present moment.
    pub(super) fn new(queued: Option<&dyn StreamBackend>) -> Self {
        let made = now();
        let timestamp = queued.and_then(|stream| contain(|| stream.timestamp()).ok());
        Self { made, timestamp, is_queued: queued.is_some() }
    }

    /// Whether it can be [read](Clock::read). A device that has failed will never tell.
    pub(super) fn is_reached(&mut self) -> bool {
        let Some(timestamp) = &self.timestamp else { return true };
        contain(|| timestamp.poll()).unwrap_or_else(|_| {
            self.timestamp = None;
            true
        })
    }

    pub(super) fn give_up(&mut self) {
        self.timestamp = None;
    }
}

/// Reads the marks of one stream, in order.
///
/// A device tells only intervals. Each mark was reached between when it was made and when it is
/// read, so the device's times are shifted as little as it takes for that to hold.
#[derive(Default)]
pub(super) struct Clock {
    /// An earlier timestamp, and its time.
    anchor: Option<(Box<dyn TimestampBackend>, u64)>,
    latest: u64,
}

impl Clock {
    /// Times are shifted only `between_slices`, so that each slice has the length that the device
    /// measured.
    pub(super) fn read(&mut self, mark: Mark, between_slices: bool) -> Time {
        let is_measured = mark.timestamp.is_some() || !mark.is_queued;
        let earliest = mark.made.max(self.latest);
        let at = mark.timestamp.map_or(earliest, |timestamp| {
            if let Some((anchor, anchored_at)) = &self.anchor
                && let Ok(interval) = contain(|| timestamp.since(&**anchor))
            {
                let interval = interval.as_nanos() as u64;
                let measured = anchored_at.saturating_add(interval);
                let at = if between_slices { measured.min(now()).max(earliest) } else { measured };
                if at != measured || interval > RENEW_AFTER {
                    self.anchor = Some((timestamp, at));
                }
                return at;
            }
            self.anchor = Some((timestamp, earliest));
            earliest
        });
        self.latest = self.latest.max(at);
        Time { at: self.latest, is_measured }
    }
}

#[cfg(test)]
mod tests {
    use std::any::Any;
    use std::time::Duration;

    use super::*;
    use crate::Result;

    /// A reading of a device's clock, in nanoseconds.
    struct Reading(u64);

    impl TimestampBackend for Reading {
        fn poll(&self) -> Result<bool> {
            Ok(true)
        }

        fn since(&self, earlier: &dyn TimestampBackend) -> Result<Duration> {
            Ok(Duration::from_nanos(
                self.0 - (earlier as &dyn Any).downcast_ref::<Self>().unwrap().0,
            ))
        }
    }

    #[test]
    fn slices_keep_the_devices_lengths_and_never_start_before_they_were_enqueued() {
        while now() < 1000 {}
        let mut clock = Clock::default();
        let mut read = |made, reading, between_slices| {
            let mark = Mark { made, timestamp: Some(Box::new(Reading(reading))), is_queued: true };
            clock.read(mark, between_slices).at
        };
        assert_eq!([read(10, 5000, true), read(11, 5100, false)], [10, 110]);
        // It was enqueued early, and starts when the device says.
        assert_eq!([read(12, 5105, true), read(13, 5125, false)], [115, 135]);
        // By the device it starts at 210, so the first slice can't have started on time.
        assert_eq!([read(300, 5200, true), read(301, 5250, false)], [300, 350]);
        assert_eq!(read(302, 5260, true), 360);
    }
}
