//! What tracing costs.

use super::Measure;

pub(super) const CASES: &[(&str, Measure)] = &[];
