//! The collectives in which every member of a group takes part.
//!
//! Each replica is in exactly one group.

use se_collective::{Collective, Reduction};
use se_core::DType;

use super::call::{Call, collective_kind};
use crate::Region;

/// Gives every member of a group the elementwise reduction of all their sources.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllReduce {
    /// How the elements are combined.
    pub reduction: Reduction,
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
    /// What is written, whole. It may be the source.
    pub destination: Region,
    /// The members of each group, in order. None means all replicas.
    pub groups: Vec<Vec<usize>>,
}

impl AllReduce {
    /// Among all replicas.
    pub fn new(reduction: Reduction, dtype: DType, source: Region, destination: Region) -> Self {
        Self { reduction, dtype, source, destination, groups: Vec::new() }
    }

    /// Within each of `groups`.
    #[must_use]
    pub fn with_groups(self, groups: Vec<Vec<usize>>) -> Self {
        Self { groups, ..self }
    }
}

collective_kind!(AllReduce, "all_reduce", |it| Collective::AllReduce(it.reduction), &it.groups);

/// Cuts the reduction of a group's sources into equal parts, and gives each member its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReduceScatter {
    /// How the elements are combined.
    pub reduction: Reduction,
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
    /// What is written, whole.
    pub destination: Region,
    /// The members of each group, in order. None means all replicas.
    pub groups: Vec<Vec<usize>>,
}

impl ReduceScatter {
    /// Among all replicas.
    pub fn new(reduction: Reduction, dtype: DType, source: Region, destination: Region) -> Self {
        Self { reduction, dtype, source, destination, groups: Vec::new() }
    }

    /// Within each of `groups`.
    #[must_use]
    pub fn with_groups(self, groups: Vec<Vec<usize>>) -> Self {
        Self { groups, ..self }
    }
}

collective_kind!(
    ReduceScatter,
    "reduce_scatter",
    |it| Collective::ReduceScatter(it.reduction),
    &it.groups
);

/// Gives every member of a group all their sources, in the group's order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllGather {
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
    /// What is written, whole.
    pub destination: Region,
    /// The members of each group, in order. None means all replicas.
    pub groups: Vec<Vec<usize>>,
}

impl AllGather {
    /// Among all replicas.
    pub fn new(dtype: DType, source: Region, destination: Region) -> Self {
        Self { dtype, source, destination, groups: Vec::new() }
    }

    /// Within each of `groups`.
    #[must_use]
    pub fn with_groups(self, groups: Vec<Vec<usize>>) -> Self {
        Self { groups, ..self }
    }
}

collective_kind!(AllGather, "all_gather", |it| Collective::AllGather, &it.groups);

/// Cuts each source of a group into equal parts, and gives each member its own part of every
/// source, in the group's order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllToAll {
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
    /// What is written, whole.
    pub destination: Region,
    /// The members of each group, in order. None means all replicas.
    pub groups: Vec<Vec<usize>>,
}

impl AllToAll {
    /// Among all replicas.
    pub fn new(dtype: DType, source: Region, destination: Region) -> Self {
        Self { dtype, source, destination, groups: Vec::new() }
    }

    /// Within each of `groups`.
    #[must_use]
    pub fn with_groups(self, groups: Vec<Vec<usize>>) -> Self {
        Self { groups, ..self }
    }
}

collective_kind!(AllToAll, "all_to_all", |it| Collective::AllToAll, &it.groups);

/// Gives every member of a group the source of one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Broadcast {
    /// That member's place in its group.
    pub root: usize,
    /// The element type.
    pub dtype: DType,
    /// What is read, whole.
    pub source: Region,
    /// What is written, whole. It may be the source.
    pub destination: Region,
    /// The members of each group, in order. None means all replicas.
    pub groups: Vec<Vec<usize>>,
}

impl Broadcast {
    /// Among all replicas.
    pub fn new(root: usize, dtype: DType, source: Region, destination: Region) -> Self {
        Self { root, dtype, source, destination, groups: Vec::new() }
    }

    /// Within each of `groups`.
    #[must_use]
    pub fn with_groups(self, groups: Vec<Vec<usize>>) -> Self {
        Self { groups, ..self }
    }
}

collective_kind!(Broadcast, "broadcast", |it| Collective::Broadcast(it.root), &it.groups);
