//! The kinds that have children.

use se_core::{DType, Result};
use se_thunk::kinds::{
    Conditional, DynamicSlice, Offset, Selector, Sequential, Trips, While, Window,
};
use se_thunk::{Access, Region, Thunk, ThunkBody};

use crate::array::{Dense, Typed, default_shape};
use crate::field::{Form, inexpressible};
use crate::json::{Json, Node};
use crate::read::Scope;
use crate::write::Writer;
use crate::{Fields, Record};

type Read = fn(&mut Fields<'_>) -> Result<Thunk>;

pub(super) const KINDS: [(&str, Read); 4] = [
    ("conditional", conditional),
    ("dynamic_slice", dynamic_slice),
    ("sequential", |fields| Ok(Sequential::new(fields.get("thunks")?).into())),
    ("while", repetition),
];

fn predicate(fields: &mut Fields<'_>) -> Result<Region> {
    Ok(fields.regions(DType::U8, ["predicate"])?[0])
}

fn conditional(fields: &mut Fields<'_>) -> Result<Thunk> {
    let selector = match fields.one_of(&["predicate", "index"])?.0 {
        "predicate" => Selector::Predicate(predicate(fields)?),
        _ => Selector::Index(fields.regions(DType::I32, ["index"])?[0]),
    };
    Ok(Conditional::new(selector, fields.get("branches")?).into())
}

fn repetition(fields: &mut Fields<'_>) -> Result<Thunk> {
    Ok(Thunk::from(match fields.one_of(&["predicate", "count"])?.0 {
        "count" => While::counted(fields.get("count")?, fields.get("body")?),
        _ => {
            let condition = fields.get_or("condition", Vec::new())?;
            While::new(predicate(fields)?, condition, fields.get("body")?)
        }
    }))
}

fn dynamic_slice(fields: &mut Fields<'_>) -> Result<Thunk> {
    Ok(DynamicSlice::new(fields.get("windows")?, fields.get_or("thunks", Vec::new())?).into())
}

pub(super) fn write(body: &ThunkBody, record: &mut Record<'_>) -> Result<()> {
    match body {
        ThunkBody::Sequential(sequence) => record.set("thunks", &sequence.thunks),
        ThunkBody::Conditional(conditional) => match &conditional.selector {
            Selector::Predicate(region) => record.regions(DType::U8, [("predicate", *region)]),
            Selector::Index(region) => record.regions(DType::I32, [("index", *region)]),
            other => return Err(inexpressible(other)),
        }
        .set("branches", &conditional.branches),
        ThunkBody::While(repetition) => match &repetition.trips {
            Trips::Counted(count) => record.set("count", count),
            Trips::Tested { predicate, condition } => {
                record.regions(DType::U8, [("predicate", *predicate)]).set("condition", condition)
            }
            other => return Err(inexpressible(other)),
        }
        .set("body", &repetition.body),
        ThunkBody::DynamicSlice(slice) => {
            record.set("windows", &slice.windows).set("thunks", &slice.thunks)
        }
        other => return Err(inexpressible(other)),
    };
    Ok(())
}

impl Form for Offset {
    fn read(node: Node<'_>, scope: &Scope<'_>) -> Result<Self> {
        match node.is_number() {
            true => usize::read(node, scope).map(Self::Fixed),
            false => Typed::read(node, scope).map(|it| Self::Read(it.0, it.1)),
        }
    }

    fn write(&self, writer: &Writer<'_>) -> Result<Json> {
        match *self {
            Self::Fixed(offset) => offset.write(writer),
            Self::Read(region, dtype) => Typed(region, dtype).write(writer),
            other => Err(inexpressible(other)),
        }
    }
}

impl Form for Window {
    fn read(node: Node<'_>, scope: &Scope<'_>) -> Result<Self> {
        Fields::of(node, scope, |fields| {
            let parent: Dense = fields.get("parent")?;
            let [region] = fields.regions(parent.dtype, ["region"])?;
            let sizes =
                default_shape(region, parent.dtype, &scope.allocations[region.allocation()]);
            let mut window = Self::new(parent.region, parent.dtype, &[], region);
            (window.offsets, window.sizes) =
                (fields.get("offsets")?, fields.get_or("sizes", sizes)?);
            window.shape = parent.shape;
            Ok(window.with_access(fields.get_or("access", Access::Read)?))
        })
    }

    fn write(&self, writer: &Writer<'_>) -> Result<Json> {
        Record::of(writer, |record| {
            record.set("parent", &Dense::new(self.parent, self.dtype, &self.shape));
            record.set("offsets", &self.offsets).set("sizes", &self.sizes);
            record.regions(self.dtype, [("region", self.region)]).set_unless(
                "access",
                self.access,
                Access::Read,
            );
            Ok(())
        })
    }
}
