//! Collectives.

groups![];
