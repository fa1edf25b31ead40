//! What a collective does, and the checks on it that need no device.

use std::collections::HashSet;
use std::fmt;

use se_core::{DType, Error, Result};

/// How the ranks' elements are combined. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum. It alone also takes complex numbers.
    Sum,
    /// Their product.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
        })
    }
}

/// An operation, for code that learns it at run time. Ranks are those of the communicator that it
/// runs on. A *part* is one of as many equal pieces of a buffer as there are ranks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Collective {
    /// Every output is the reduction of all inputs.
    AllReduce(Reduction),
    /// The output of rank `r` is the reduction of part `r` of all inputs.
    ReduceScatter(Reduction),
    /// Part `r` of every output is the input of rank `r`.
    AllGather,
    /// Part `s` of the output of rank `r` is part `r` of the input of rank `s`.
    AllToAll,
    /// Every output is the input of this rank.
    Broadcast(usize),
    /// For each (source, target), the target's output is the source's input. Sources are distinct,
    /// and so are targets. A rank that is no target gets zeros.
    Permute(Vec<(usize, usize)>),
    /// Hands the input to this rank, which receives it. There is no output.
    Send(usize),
    /// The output is what this rank sends. There is no input.
    Receive(usize),
}

impl Collective {
    /// The name of its call, such as `all_reduce`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::AllReduce(_) => "all_reduce",
            Self::ReduceScatter(_) => "reduce_scatter",
            Self::AllGather => "all_gather",
            Self::AllToAll => "all_to_all",
            Self::Broadcast(_) => "broadcast",
            Self::Permute(_) => "permute",
            Self::Send(_) => "send",
            Self::Receive(_) => "receive",
        }
    }

    /// Its reduction, if it has one.
    pub fn reduction(&self) -> Option<Reduction> {
        match *self {
            Self::AllReduce(reduction) | Self::ReduceScatter(reduction) => Some(reduction),
            _ => None,
        }
    }

    /// Checks, with no device, that `ranks` ranks can do it with an input and an output of these
    /// many elements. An all-reduce or a broadcast with no input works in place.
    pub fn check(
        &self,
        ranks: usize,
        dtype: DType,
        input: Option<usize>,
        output: Option<usize>,
    ) -> Result<()> {
        self.count(ranks, dtype, input, output).map(drop)
    }

    /// The elements that go from one rank to another.
    pub(crate) fn count(
        &self,
        ranks: usize,
        dtype: DType,
        input: Option<usize>,
        output: Option<usize>,
    ) -> Result<usize> {
        self.check_ranks(ranks)?;
        if let Some(reduction) = self.reduction().filter(|&reduction| reduction != Reduction::Sum)
            && matches!(dtype, DType::C64 | DType::C128)
        {
            return Err(Error::invalid(format!("{dtype} has a sum, but no {reduction}")));
        }
        let lengths = |input: usize, output: usize, rule: &str| {
            Err(Error::invalid(format!(
                "the input has {input} elements and the output {output}, but {rule}"
            )))
        };
        match (self, input, output) {
            (Self::Send(_), Some(count), None)
            | (Self::Receive(_) | Self::AllReduce(_) | Self::Broadcast(_), None, Some(count)) => {
                Ok(count)
            }
            (Self::Send(_), ..) => Err(Error::invalid("it takes an input and no output")),
            (Self::Receive(_), ..) => Err(Error::invalid("it takes an output and no input")),
            (_, _, None) => Err(Error::invalid("it needs an output")),
            (_, None, _) => Err(Error::invalid("it needs an input")),
            (Self::AllGather, Some(input), Some(output)) => match input.checked_mul(ranks) {
                Some(whole) if whole == output => Ok(input),
                _ => lengths(input, output, &format!("the output must be {ranks} times as long")),
            },
            (Self::ReduceScatter(_), Some(input), Some(output)) => {
                match output.checked_mul(ranks) {
                    Some(whole) if whole == input => Ok(output),
                    _ => {
                        lengths(input, output, &format!("the input must be {ranks} times as long"))
                    }
                }
            }
            (_, Some(input), Some(output)) if input != output => {
                lengths(input, output, "they must be equally long")
            }
            (Self::AllToAll, Some(len), _) if !len.is_multiple_of(ranks) => {
                Err(Error::invalid(format!("{len} elements don't divide among {ranks} ranks")))
            }
            (Self::AllToAll, Some(len), _) => Ok(len / ranks),
            (_, Some(len), _) => Ok(len),
        }
    }

    fn check_ranks(&self, ranks: usize) -> Result<()> {
        match self {
            _ if ranks == 0 => Err(Error::invalid("a collective needs at least one rank")),
            Self::Broadcast(root) => check_rank("the root", *root, ranks),
            Self::Send(target) => check_rank("the target", *target, ranks),
            Self::Receive(source) => check_rank("the source", *source, ranks),
            Self::Permute(pairs) => {
                check_distinct("a source", pairs.iter().map(|pair| pair.0), ranks)?;
                check_distinct("a target", pairs.iter().map(|pair| pair.1), ranks)
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn check_rank(role: &str, rank: usize, ranks: usize) -> Result<()> {
    match rank < ranks {
        true => Ok(()),
        false => Err(Error::invalid(format!("{role} is {rank}, but there are {ranks} ranks"))),
    }
}

/// Checks that each of `listed` is a rank, and is listed once.
pub(crate) fn check_distinct(
    role: &str,
    mut listed: impl Iterator<Item = usize>,
    ranks: usize,
) -> Result<()> {
    let mut seen = HashSet::new();
    listed.try_for_each(|rank| match seen.insert(rank) {
        true => check_rank(role, rank, ranks),
        false => Err(Error::invalid(format!("rank {rank} is {role} twice"))),
    })
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::AllReduce(reduction) | Self::ReduceScatter(reduction) => {
                write!(f, " ({reduction})")
            }
            Self::Broadcast(rank) | Self::Receive(rank) => write!(f, " from {rank}"),
            Self::Send(rank) => write!(f, " to {rank}"),
            Self::Permute(pairs) => write!(f, " along {pairs:?}"),
            Self::AllGather | Self::AllToAll => Ok(()),
        }
    }
}
