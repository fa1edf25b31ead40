//! The calls that streams get.

use se_core::plugin::OnStream;
use se_core::{DType, Element, Result, Slice, SliceMut, Stream};

use crate::{Collective, Communicator, Reduction, call};

/// Collectives on a [`Stream`], live or recording, of the communicator's device.
///
/// Every rank makes the same calls in the same order, each on a stream of its own. A call checks
/// its arguments, enqueues and returns; the stream then waits for the other ranks, and the device's
/// other streams go on. [`Collective`] defines each operation.
///
/// An output does not overlap the input, except where a call says so.
pub trait Collectives: OnStream {
    /// Gives every rank the reduction of all inputs. The output may be the input.
    fn all_reduce<'a, T: Element>(
        &self,
        communicator: &Communicator,
        reduction: Reduction,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (Some(input.into()), Some(output.into()));
        typed(self.as_stream(), communicator, Collective::AllReduce(reduction), input, output)
    }

    /// [`all_reduce`](Self::all_reduce) with one buffer.
    fn all_reduce_in_place<'a, T: Element>(
        &self,
        communicator: &Communicator,
        reduction: Reduction,
        buffer: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let collective = Collective::AllReduce(reduction);
        typed(self.as_stream(), communicator, collective, None, Some(buffer.into()))
    }

    /// Gives each rank its part of the reduction of all inputs. The output may be that part of the
    /// input.
    fn reduce_scatter<'a, T: Element>(
        &self,
        communicator: &Communicator,
        reduction: Reduction,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (Some(input.into()), Some(output.into()));
        typed(self.as_stream(), communicator, Collective::ReduceScatter(reduction), input, output)
    }

    /// Gives every rank all inputs, in the order of their ranks. The input may be this rank's part
    /// of the output.
    fn all_gather<'a, T: Element>(
        &self,
        communicator: &Communicator,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (Some(input.into()), Some(output.into()));
        typed(self.as_stream(), communicator, Collective::AllGather, input, output)
    }

    /// Gives each rank its part of every input, in the order of their ranks.
    fn all_to_all<'a, T: Element>(
        &self,
        communicator: &Communicator,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (Some(input.into()), Some(output.into()));
        typed(self.as_stream(), communicator, Collective::AllToAll, input, output)
    }

    /// Copies the buffer of rank `root` to that of every other.
    fn broadcast<'a, T: Element>(
        &self,
        communicator: &Communicator,
        root: usize,
        buffer: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let collective = Collective::Broadcast(root);
        typed(self.as_stream(), communicator, collective, None, Some(buffer.into()))
    }

    /// Copies along (source, target) pairs, all at once, so they may form rings. A rank that is no
    /// target gets zeros.
    fn permute<'a, T: Element>(
        &self,
        communicator: &Communicator,
        pairs: &[(usize, usize)],
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (Some(input.into()), Some(output.into()));
        typed(self.as_stream(), communicator, Collective::Permute(pairs.to_vec()), input, output)
    }

    /// Hands `input` to rank `target`. Only those two take part. The stream waits until the target
    /// [receives](Self::receive) it, so for an exchange or a ring use [`permute`](Self::permute).
    fn send<'a, T: Element>(
        &self,
        communicator: &Communicator,
        target: usize,
        input: impl Into<Slice<'a, T>>,
    ) -> Result<()> {
        typed(self.as_stream(), communicator, Collective::Send(target), Some(input.into()), None)
    }

    /// Takes what rank `source` [sends](Self::send), which is exactly as long as `output`.
    fn receive<'a, T: Element>(
        &self,
        communicator: &Communicator,
        source: usize,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let collective = Collective::Receive(source);
        typed(self.as_stream(), communicator, collective, None, Some(output.into()))
    }

    /// Any collective, on the bytes of `dtype` elements. An all-reduce or a broadcast works in place
    /// with no input, or with one that is the output.
    fn collective_bytes(
        &self,
        communicator: &Communicator,
        collective: &Collective,
        dtype: DType,
        input: Option<Slice<'_, u8>>,
        output: Option<SliceMut<'_, u8>>,
    ) -> Result<()> {
        call::enqueue(self.as_stream(), communicator, collective.clone(), dtype, input, output)
    }
}

impl Collectives for Stream {}

fn typed<T: Element>(
    stream: &Stream,
    communicator: &Communicator,
    collective: Collective,
    input: Option<Slice<'_, T>>,
    output: Option<SliceMut<'_, T>>,
) -> Result<()> {
    let (input, output) = (input.map(Slice::bytes), output.map(SliceMut::bytes));
    call::enqueue(stream, communicator, collective, T::DTYPE, input, output)
}
