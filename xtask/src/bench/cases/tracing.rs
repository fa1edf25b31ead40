//! What tracing costs.

use super::Case;

pub(super) const CASES: &[Case] = &[];
