//! Tracing.

groups![];
