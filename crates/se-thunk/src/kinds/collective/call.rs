//! What the kinds that are one [`Collective`] from a source to a destination have in common.

use se_collective::{Collective, Collectives, check_groups};
use se_core::{DType, Error, Result};

use crate::{Access, Action, Operand, Region};

pub(super) struct Call<'a> {
    pub(super) collective: Collective,
    pub(super) dtype: DType,
    pub(super) source: Region,
    pub(super) destination: Region,
    pub(super) groups: &'a [Vec<usize>],
}

/// Implements `Kind` for a type with a `dtype`, a `source` and a `destination`.
macro_rules! collective_kind {
    ($kind:ident, $name:literal, |$it:ident| $collective:expr, $groups:expr) => {
        impl $kind {
            fn call(&self) -> Call<'_> {
                let ($it, &Self { dtype, source, destination, .. }) = (self, self);
                Call { collective: $collective, dtype, source, destination, groups: $groups }
            }
        }

        impl $crate::Kind for $kind {
            fn name(&self) -> &str {
                $name
            }

            fn operands(&self) -> se_core::Result<Vec<$crate::Operand>> {
                self.call().operands()
            }

            fn details(&self) -> String {
                self.call().details()
            }

            fn is_collective(&self) -> bool {
                true
            }

            fn initialize(&self, _: &mut $crate::Setup<'_>) -> se_core::Result<$crate::Action> {
                Ok(self.call().action())
            }
        }
    };
}
pub(super) use collective_kind;

impl Call<'_> {
    pub(super) fn operands(&self) -> Result<Vec<Operand>> {
        let Self { ref collective, dtype, source, destination, groups } = *self;
        let from = source.count("the source", dtype)?;
        let to = destination.count("the destination", dtype)?;
        let check = |ranks| collective.check(ranks, dtype, Some(from), Some(to));
        check_groups(groups, usize::MAX)?;
        groups.iter().try_for_each(|group| check(group.len()))?;
        // Only a run knows how many replicas there are, but some number must do.
        if groups.is_empty() {
            check(match collective {
                Collective::AllGather => (to / from.max(1)).max(1),
                Collective::ReduceScatter(_) => (from / to.max(1)).max(1),
                Collective::AllToAll => 1,
                _ => usize::MAX,
            })?;
        }
        let operands = [
            Operand::new("the source", source, Access::Read).holding(dtype, from),
            Operand::new("the destination", destination, Access::Overwrite).holding(dtype, to),
        ];
        Ok(match collective {
            Collective::AllReduce(_) | Collective::Broadcast(_) => operands.map(Operand::in_place),
            _ => operands,
        }
        .into())
    }

    pub(super) fn details(&self) -> String {
        let what = match (&self.collective, self.collective.reduction()) {
            (_, Some(reduction)) => format!("{reduction} of {}", self.dtype),
            (Collective::Broadcast(root), _) => format!("{} from member {root}", self.dtype),
            (Collective::Permute(pairs), _) => along(self.dtype, pairs),
            _ => self.dtype.to_string(),
        };
        if self.groups.is_empty() { what } else { format!("{what}, groups {:?}", self.groups) }
    }

    pub(super) fn action(self) -> Action {
        let Self { collective, dtype, source, destination, groups } = self;
        let (groups, is_in_place) = (groups.to_vec(), source == destination);
        Action::new(move |stream, views| {
            let (input, output) = (views.input(0)?, views.output(1)?);
            if let Some(group) = views.communicator(&groups)? {
                return stream.collective_bytes(
                    &group,
                    &collective,
                    dtype,
                    Some(input),
                    Some(output),
                );
            }
            let [from, to] = [input.len(), output.len()].map(|bytes| Some(bytes / dtype.size()));
            collective.check(1, dtype, from, to).map_err(|error| alone(error, views.replicas()))?;
            match &collective {
                Collective::Permute(pairs) if pairs.is_empty() => stream.fill8(output, 0),
                _ if is_in_place => Ok(()),
                _ => stream.copy(input, output),
            }
        })
    }
}

/// Such as `f32, 0 to 1, 1 to 2`.
pub(super) fn along(dtype: DType, pairs: &[(usize, usize)]) -> String {
    pairs.iter().fold(dtype.to_string(), |text, (from, to)| format!("{text}, {from} to {to}"))
}

/// Says what is the likely mistake, where a run has one replica and a thunk needs more.
pub(super) fn alone(error: Error, replicas: usize) -> Error {
    if replicas == 1 { error.with_help("run the program on more replicas") } else { error }
}
