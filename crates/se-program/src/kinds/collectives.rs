//! The kinds that replicas do together.

use se_collective::Reduction;
use se_core::{DType, Result};
use se_thunk::Region;
use se_thunk::kinds::{self, AllGather, AllReduce, AllToAll, Broadcast};
use se_thunk::kinds::{CollectivePermute, Receive, ReduceScatter};

use super::done;
use crate::array::Typed;
use crate::field::{Form, names};
use crate::json::{Json, Node};
use crate::read::Scope;
use crate::write::Writer;
use crate::{Codec, Fields, Record};

names!(Reduction { "sum" => Sum, "product" => Product, "minimum" => Min, "maximum" => Max });

/// Adds a kind with groups. Its constructor may take one setting before the operands.
macro_rules! grouped {
    ($codec:expr, $name:literal, $kind:ident $(, $key:literal: $field:ident = $default:expr)?) => {
        $codec.with_kind(
            $name,
            |from| {
                let (dtype, source, destination) = operands(from)?;
                let thunk = $kind::new($(from.get_or($key, $default)?,)? dtype, source, destination);
                Ok(thunk.with_groups(from.get_or("groups", Vec::new())?))
            },
            |it, to| {
                $(to.set($key, &it.$field);)?
                to.regions(it.dtype, [("source", it.source), ("destination", it.destination)]);
                done(to.set_unless("groups", it.groups.clone(), Vec::new()))
            },
        )
    };
}

pub(super) fn register(codec: Codec) -> Codec {
    let codec = grouped!(codec, "all_reduce", AllReduce, "op": reduction = Reduction::Sum);
    let codec = grouped!(codec, "reduce_scatter", ReduceScatter, "op": reduction = Reduction::Sum);
    let codec = grouped!(codec, "all_gather", AllGather);
    let codec = grouped!(codec, "all_to_all", AllToAll);
    grouped!(codec, "broadcast", Broadcast, "root": root = 0)
        .with_kind(
            "collective_permute",
            |from| {
                let (dtype, source, destination) = operands(from)?;
                Ok(CollectivePermute::new(&read_pairs(from)?, dtype, source, destination))
            },
            |it, to| {
                let operands = [("source", it.source), ("destination", it.destination)];
                done(write_pairs(to, &it.pairs).regions(it.dtype, operands))
            },
        )
        .with_kind(
            "send",
            |from| {
                let Typed(source, dtype) = from.get("source")?;
                Ok(kinds::Send::new(&read_pairs(from)?, dtype, source))
            },
            |it, to| done(write_pairs(to, &it.pairs).regions(it.dtype, [("source", it.source)])),
        )
        .with_kind(
            "receive",
            |from| {
                let Typed(destination, dtype) = from.get("destination")?;
                Ok(Receive::new(&read_pairs(from)?, dtype, destination))
            },
            |it, to| {
                done(
                    write_pairs(to, &it.pairs).regions(it.dtype, [("destination", it.destination)]),
                )
            },
        )
}

/// The source's type, the source and the destination.
fn operands(fields: &mut Fields<'_>) -> Result<(DType, Region, Region)> {
    let Typed(source, dtype) = fields.get("source")?;
    let [destination] = fields.regions(dtype, ["destination"])?;
    Ok((dtype, source, destination))
}

/// A source and a target.
struct Pair(usize, usize);

impl Form for Pair {
    fn read(node: Node<'_>, scope: &Scope<'_>) -> Result<Self> {
        match Vec::read(node, scope)?[..] {
            [source, target] => Ok(Self(source, target)),
            _ => Err(node.expected("a source and a target")),
        }
    }

    fn write(&self, _: &Writer<'_>) -> Result<Json> {
        Ok(Json::numbers(&[self.0, self.1]))
    }
}

fn read_pairs(fields: &mut Fields<'_>) -> Result<Vec<(usize, usize)>> {
    Ok(fields.get::<Vec<Pair>>("pairs")?.iter().map(|pair| (pair.0, pair.1)).collect())
}

fn write_pairs<'a, 'b>(record: &'a mut Record<'b>, pairs: &[(usize, usize)]) -> &'a mut Record<'b> {
    record.set("pairs", &Vec::from_iter(pairs.iter().map(|pair| Pair(pair.0, pair.1))))
}
