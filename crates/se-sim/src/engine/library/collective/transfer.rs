//! One rank's part in one collective, send or receive: its checks, and the bytes that it moves.

use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use se_sim_math::Type;
use se_sim_math::collective::{Element, Reduction, reduce};

use super::link::Link;
use crate::engine::library::choose;
use crate::engine::mapping::GARBAGE;
use crate::engine::memory::{Use, on_host};
use crate::engine::{Id, Session};
use crate::ledger;
use crate::refusal::{Outcome, refusal, require, undefined};

/// With its root or its peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    AllReduce(Reduction),
    ReduceScatter(Reduction),
    AllGather,
    Broadcast(i32),
    Send(i32),
    Receive(i32),
}

/// The arguments of a call.
pub(crate) struct Request {
    pub(crate) function: Function,
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) count: usize,
    pub(crate) element: u32,
}

pub(super) struct Transfer {
    pub(super) call: &'static str,
    function: Function,
    element: Element,
    count: usize,
    input: Range<usize>,
    output: Range<usize>,
    /// The topic on which it speaks to its peers, and the one on which they answer.
    pub(super) topics: [String; 2],
    pub(super) peers: Vec<usize>,
}

/// Both vendors number these alike.
pub(crate) fn reduction(number: u32) -> Outcome<Reduction> {
    use Reduction::*;
    choose("reduction", number, &[(0, Sum), (1, Product), (2, Maximum), (3, Minimum), (4, Average)])
}

fn element(number: u32) -> Outcome<Element> {
    let integers = [1, 4, 8].map(|size| [Element::Signed(size), Element::Unsigned(size)]);
    let floats = [Type::F16, Type::F32, Type::F64, Type::Bf16].map(Element::Float);
    let found = integers.as_flattened().iter().chain(&floats).nth(number as usize);
    found.copied().ok_or_else(|| refusal!(InvalidValue, "{number} is no simulated data type"))
}

impl Session {
    /// Checks a request, and takes hold of its memory.
    pub(super) fn transfer(
        &self,
        (link, context): (&Link, Id),
        Request { function, input, output, count, element: number }: Request,
    ) -> Outcome<(Transfer, Vec<Use>)> {
        let (element, &Link { rank, size, .. }) = (element(number)?, link);
        let part = count.saturating_mul(element.size());
        let (whole, own) = (part.saturating_mul(size), part.saturating_mul(rank));
        if let Function::Broadcast(other) | Function::Send(other) | Function::Receive(other) =
            function
        {
            let is_rank = usize::try_from(other).is_ok_and(|other| other < size);
            require!(is_rank, InvalidValue, "{other} is not one of the {size} ranks");
        }
        let (lens, is_in_place) = match function {
            Function::ReduceScatter(_) => ([whole, part], input.wrapping_add(own) == output),
            Function::AllGather => ([part, whole], output.wrapping_add(own) == input),
            Function::Broadcast(root) if root as usize != rank => ([0, part], false),
            Function::AllReduce(_) | Function::Broadcast(_) => ([part, part], input == output),
            Function::Send(_) => ([part, 0], false),
            Function::Receive(_) => ([0, part], false),
        };
        let mut uses = Vec::new();
        let mut hold = |name: &str, address: usize, len: usize, is_write: bool| {
            if len == 0 {
                return Ok(0..0);
            }
            require!(address != 0, InvalidPointer, "the {name} is null");
            if !address.is_multiple_of(element.size()) {
                return Err(undefined!(InvalidPointer, "the {name} is misaligned"));
            }
            let region = self.reachable(context, address, len);
            let region =
                region.map_err(|it| undefined!(InvalidPointer, "the {name}: {}", it.reason));
            let (region, bytes) = (region?, on_host(address)..on_host(address) + len);
            uses.push(Use { region, bytes: bytes.clone(), is_write });
            Ok(bytes)
        };
        let input = hold("input", input, lens[0], false)?;
        let output = hold("output", output, lens[1], true)?;
        if !is_in_place && matches!(&uses[..], [input, output] if input.conflicts(output)) {
            return Err(undefined!(InvalidValue, "the buffers overlap, but are not in place"));
        }
        let (topics, peers) = match function {
            Function::Send(to) => ([format!("to{to}"), format!("from{rank}")], vec![to as usize]),
            Function::Receive(from) => {
                ([format!("from{from}"), format!("to{rank}")], vec![from as usize])
            }
            _ => (["all".into(), "all".into()], (0..size).collect()),
        };
        let call = ledger::current_call();
        Ok((Transfer { call, function, element, count, input, output, topics, peers }, uses))
    }
}

impl Transfer {
    fn is_paired(&self) -> bool {
        matches!(self.function, Function::Send(_) | Function::Receive(_))
    }

    /// An empty collective is dropped, but an empty send still needs its receive.
    pub(super) fn is_void(&self) -> bool {
        self.count == 0 && !self.is_paired()
    }

    /// A peer that has never made its side of such a call, so that there is no connection yet.
    pub(super) fn stranger(&self, link: &Link) -> Option<usize> {
        self.peers.iter().copied().find(|&rank| !link.has_announced(&self.topics[1], rank))
    }

    /// What its peers must agree on.
    fn terms(&self) -> String {
        let Self { function, element, count, .. } = self;
        let function = if self.is_paired() { "A transfer".into() } else { format!("{function:?}") };
        format!("{function} of {count} {element:?}")
    }

    /// Its terms and its input.
    ///
    /// # Safety
    /// Its memory must be held.
    pub(super) unsafe fn message(&self) -> Arc<[u8]> {
        let input = match self.input.len() {
            0 => &[][..],
            // SAFETY: the caller holds it.
            len => unsafe { slice::from_raw_parts(self.input.start as *const u8, len) },
        };
        [self.terms().as_bytes(), b"\n", input].concat().into()
    }

    /// Writes the output, given each peer's message. Without those it is garbage.
    ///
    /// # Safety
    /// Its memory must be held.
    pub(super) unsafe fn complete(&self, rank: usize, messages: Option<Vec<Arc<[u8]>>>) {
        let (place, len) = (self.output.start as *mut u8, self.output.len());
        let result = messages.and_then(|messages| self.result(rank, &messages));
        if len > 0 {
            let result = result.unwrap_or_else(|| vec![GARBAGE; len]);
            // SAFETY: the caller holds the output, and ranks that agree on the terms fill it.
            unsafe { ptr::copy_nonoverlapping(result[..len].as_ptr(), place, len) };
        }
    }

    fn result(&self, rank: usize, messages: &[Arc<[u8]>]) -> Option<Vec<u8>> {
        let (ours, mut inputs) = (self.terms(), Vec::new());
        for (peer, message) in self.peers.iter().zip(messages) {
            let end = message.iter().position(|&byte| byte == b'\n')?;
            let theirs = String::from_utf8_lossy(&message[..end]);
            if theirs != ours {
                let call = self.call;
                ledger::violation(format!(
                    "{call}: ranks disagree: {rank} has \"{ours}\" where {peer} has \"{theirs}\""
                ));
                return None;
            }
            inputs.push(&message[end + 1..]);
        }
        Some(match self.function {
            Function::AllReduce(how) => reduce(self.element, how, &inputs),
            Function::ReduceScatter(how) => {
                reduce(self.element, how, &inputs).split_off(rank * self.output.len())
            }
            Function::Broadcast(root) => inputs[root as usize].to_vec(),
            Function::AllGather | Function::Send(_) | Function::Receive(_) => inputs.concat(),
        })
    }
}
