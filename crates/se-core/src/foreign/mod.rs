//! Sharing streams and memory with code outside this library.
