//! What the example programs share: finding a model's files, reading them, turning text into
//! tokens and photographs into tensors, the models, training, and the scientific problems.
//!
//! **Internal to stream-executor.** Any release may change anything here.

#![cfg_attr(doc, doc(hidden))]

pub mod checkpoint;
pub mod gpt2;
pub mod hub;
pub mod image;
pub mod program;
pub mod resnet;
pub mod sampling;
pub mod solve;
mod text_file;
pub mod tokenizer;
pub mod train;
