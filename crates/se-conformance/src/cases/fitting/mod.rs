//! Futures, and memory and streams that are shared with other code.

groups![];
