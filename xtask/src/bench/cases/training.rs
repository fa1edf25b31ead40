//! Data-parallel training.

use super::Case;

pub(super) const CASES: &[Case] = &[];
