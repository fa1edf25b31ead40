//! The OpenCL back end.

use super::Case;

pub(super) const CASES: &[Case] = &[];
