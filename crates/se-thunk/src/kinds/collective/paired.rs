//! The collectives that copy along (source, target) pairs of replicas.

use std::collections::HashMap;

use se_collective::{Collective, Collectives};
use se_core::{DType, Error, Result};

use super::call::{Call, alone, along, collective_kind};
use crate::{Access, Action, Kind, Operand, Region, Setup};

/// Copies along all pairs at once, so they may form rings, and a replica may be its own target. One
/// that is no target gets zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CollectivePermute {
    /// Each a source and a target. Sources are distinct, and so are targets.
    pub pairs: Vec<(usize, usize)>,
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
    /// What is written, whole.
    pub destination: Region,
}

impl CollectivePermute {
    /// From each source's `source` to its target's `destination`.
    pub fn new(
        pairs: &[(usize, usize)],
        dtype: DType,
        source: Region,
        destination: Region,
    ) -> Self {
        Self { pairs: pairs.to_vec(), dtype, source, destination }
    }
}

collective_kind!(
    CollectivePermute,
    "collective_permute",
    |it| Collective::Permute(it.pairs.clone()),
    &[]
);

/// A replica that is a source hands a region to its target, and waits until that has
/// [received](Receive) it. Any other does nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Send {
    /// Each a source and a target. Sources are distinct, and so are targets, and they form no ring.
    pub pairs: Vec<(usize, usize)>,
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
}

/// A replica that is a target takes what its source [sends](Send). Any other gets zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receive {
    /// As for [`Send`].
    pub pairs: Vec<(usize, usize)>,
    /// The element type.
    pub dtype: DType,
    /// What is written, whole.
    pub destination: Region,
}

impl Send {
    /// Sends each source's `source`.
    pub fn new(pairs: &[(usize, usize)], dtype: DType, source: Region) -> Self {
        Self { pairs: pairs.to_vec(), dtype, source }
    }
}

impl Receive {
    /// Receives into each target's `destination`.
    pub fn new(pairs: &[(usize, usize)], dtype: DType, destination: Region) -> Self {
        Self { pairs: pairs.to_vec(), dtype, destination }
    }
}

fn check(pairs: &[(usize, usize)], replicas: usize) -> Result<()> {
    let checked = Collective::Permute(pairs.to_vec()).check(replicas, DType::U8, Some(0), Some(0));
    checked.map_err(|error| alone(error, replicas))
}

fn operands(
    pairs: &[(usize, usize)],
    dtype: DType,
    (name, region, access): (&'static str, Region, Access),
) -> Result<Vec<Operand>> {
    check(pairs, usize::MAX)?;
    let mut targets: HashMap<_, _> = pairs.iter().copied().collect();
    for &(start, _) in pairs {
        let mut at = start;
        while let Some(next) = targets.remove(&at) {
            if next == start {
                let message =
                    format!("replica {start} is in a ring, where all would wait for ever");
                return Err(Error::invalid(message).with_help("use a collective permute"));
            }
            at = next;
        }
    }
    Ok(vec![Operand::new(name, region, access).holding(dtype, region.count(name, dtype)?)])
}

impl Kind for Send {
    fn name(&self) -> &str {
        "send"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        operands(&self.pairs, self.dtype, ("the source", self.source, Access::Read))
    }

    fn details(&self) -> String {
        along(self.dtype, &self.pairs)
    }

    fn is_collective(&self) -> bool {
        true
    }

    fn initialize(&self, _setup: &mut Setup<'_>) -> Result<Action> {
        let Self { pairs, dtype, .. } = self.clone();
        Ok(Action::new(move |stream, views| {
            check(&pairs, views.replicas())?;
            let own = pairs.iter().find(|pair| pair.0 == views.replica());
            let Some((&(_, target), all)) = own.zip(views.communicator(&[])?) else {
                return Ok(());
            };
            let input = Some(views.input(0)?);
            stream.collective_bytes(&all, &Collective::Send(target), dtype, input, None)
        }))
    }
}

impl Kind for Receive {
    fn name(&self) -> &str {
        "receive"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        operands(&self.pairs, self.dtype, ("the destination", self.destination, Access::Overwrite))
    }

    fn details(&self) -> String {
        along(self.dtype, &self.pairs)
    }

    fn is_collective(&self) -> bool {
        true
    }

    fn initialize(&self, _setup: &mut Setup<'_>) -> Result<Action> {
        let Self { pairs, dtype, .. } = self.clone();
        Ok(Action::new(move |stream, views| {
            check(&pairs, views.replicas())?;
            let (own, output) = (pairs.iter().find(|it| it.1 == views.replica()), views.output(0)?);
            let Some((&(source, _), all)) = own.zip(views.communicator(&[])?) else {
                return stream.fill8(output, 0);
            };
            stream.collective_bytes(&all, &Collective::Receive(source), dtype, None, Some(output))
        }))
    }
}
