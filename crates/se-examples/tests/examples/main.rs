//! The tests of the example programs and of what they share, in one binary to save linking.

mod checkpoint;
mod classify;
mod generate;
mod gpt2;
mod hub;
mod image;
mod opencl;
mod sampling;
#[cfg(target_os = "linux")]
mod simulated;
mod solve;
mod support;
mod tokenizer;
mod train;
