//! The checks on a call's operands, and enqueuing it.

use se_core::plugin::operand;
use se_core::{Args, DType, Error, Result, Slice, SliceMut, Stream};

use crate::plugin::Call;
use crate::step::Pending;
use crate::{Collective, Communicator};

pub(crate) fn enqueue(
    stream: &Stream,
    communicator: &Communicator,
    mut collective: Collective,
    dtype: DType,
    input: Option<Slice<'_, u8>>,
    output: Option<SliceMut<'_, u8>>,
) -> Result<()> {
    stream.dispatching(collective.name(), || {
        communicator.check_stream(stream)?;
        let rank = communicator.rank();
        let elements = |name, bytes| elements(stream, name, bytes, dtype);
        let input_len = input.map(|input| elements("the input", input)).transpose()?;
        let output_len = output.as_ref().map(|output| elements("the output", output.as_slice()));
        let count =
            collective.count(communicator.size(), dtype, input_len, output_len.transpose()?)?;
        match &mut collective {
            Collective::Send(peer) | Collective::Receive(peer) if *peer == rank => {
                return Err(Error::invalid(format!("rank {rank} is its own peer"))
                    .with_help("use `copy` or `permute`"));
            }
            // Ranks that list the same pairs in other orders agree.
            Collective::Permute(pairs) => pairs.sort_unstable(),
            _ => {}
        }
        let is_shared = match (input, &output) {
            (Some(input), Some(output)) => {
                is_in_place(&collective, rank * count * dtype.size(), input, output)?
            }
            _ => false,
        };
        let (input, keeps_output) = match collective {
            Collective::Broadcast(root) if root != rank => (None, false),
            Collective::Receive(_) => (None, false),
            _ => (input, is_shared || input.is_none()),
        };

        let mut args = Args::new();
        args.read_or_null(input);
        match output {
            Some(output) if keeps_output => args.write(output),
            // SAFETY: a link that succeeds has written all of its output, and reads none of it.
            Some(output) => unsafe { args.overwrite(output) },
            None => args.null(),
        };
        let call = Call { collective, dtype, count };
        let taken = communicator.world().choose(&communicator.group, &call.for_plugin())?;
        let pending = Pending::new(stream, communicator, call, taken.0);
        stream.host_step(&args, move |step| pending.run(step))?;
        Ok(Some(taken))
    })
}

/// The length of an operand, which the stream can address.
fn elements(stream: &Stream, name: &str, bytes: Slice<'_, u8>, dtype: DType) -> Result<usize> {
    let (len, size) = (bytes.len(), dtype.size());
    if !len.is_multiple_of(size) {
        return Err(Error::invalid(format!("{name} has {len} bytes, but a {dtype} has {size}")));
    }
    operand::input(stream, name, bytes, dtype, len / size).map(|_| len / size)
}

/// Whether the operands overlap in the one way that `collective` allows. Any other is an error.
/// `own_part` is the offset of this rank's part.
fn is_in_place(
    collective: &Collective,
    own_part: usize,
    input: Slice<'_, u8>,
    output: &SliceMut<'_, u8>,
) -> Result<bool> {
    let (from, to) = (input.device_ptr(), output.device_ptr());
    let is_allowed = match collective {
        Collective::AllReduce(_) | Collective::Broadcast(_) => from == to,
        Collective::AllGather => from == to.offset(own_part),
        Collective::ReduceScatter(_) => to == from.offset(own_part),
        _ => false,
    };
    if !is_allowed {
        operand::check_disjoint("buffer", output, &[("the input", Some(input))])?;
    }
    Ok(is_allowed)
}
