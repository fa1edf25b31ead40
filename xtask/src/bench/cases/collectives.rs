//! Collectives between host devices.

use super::Case;

pub(super) const CASES: &[Case] = &[];
