//! What the crate does around a plugin's links, seen through links that misbehave.

mod local;
mod remote;

use se_collective::{Collectives, Communicator, Reduction};
use se_core::{Buffer, ErrorKind, Result, Stream};

/// Enqueues a sum of `values` on a new stream.
fn sum<T: se_core::Element>(comm: &Communicator, values: &[T]) -> (Stream, Buffer<T>) {
    let stream = comm.executor().stream().unwrap();
    let mut buffer = stream.upload(values).unwrap();
    stream.all_reduce_in_place(comm, Reduction::Sum, &mut buffer).unwrap();
    (stream, buffer)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "no {words:?} in {error}");
}

#[test]
fn a_host_reduction_takes_any_alignment_and_refuses_unequal_lengths() {
    use se_collective::plugin::reduce;
    let bytes = |x: i32| [&[0][..], &x.to_ne_bytes().repeat(300)].concat();
    let (a, b, mut output, dtype) = (bytes(-7), bytes(3), bytes(0), se_core::DType::I32);
    reduce(dtype, Reduction::Product, &[&a[1..], &b[1..]], &mut output[1..]).unwrap();
    assert_eq!(output, bytes(-21));
    let short = reduce(dtype, Reduction::Sum, &[&a[5..]], &mut output[1..]);
    assert_fails(short, ErrorKind::InvalidArgument, &["1196", "1200"]);
    let none = reduce(dtype, Reduction::Sum, &[], &mut output[1..]);
    assert_fails(none, ErrorKind::InvalidArgument, &["an input"]);
}
