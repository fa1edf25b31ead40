//! Futures, and memory and streams that are shared with other code.

mod foreign;
mod future;

groups![future, foreign];
