//! The form of each built-in kind of thunk. Its names and defaults are fixed for version 1.

mod arithmetic;
mod collectives;
mod control;
mod custom_call;
mod kernel;
mod linalg;
mod memory;
mod neural;
mod pointwise;
mod recurrent;
mod spectral;
mod windows;

use se_core::{Error, Result};
use se_thunk::{Thunk, ThunkBody};

use crate::field::Form;
use crate::json::{Json, Node, brief};
use crate::read::Scope;
use crate::write::Writer;
use crate::{Codec, Fields, Record};

pub(crate) fn register(codec: Codec) -> Codec {
    let codec = codec
        .with_kind("arithmetic", arithmetic::read, arithmetic::write)
        .with_kind("custom_call", custom_call::read, custom_call::write)
        .with_kind("kernel", kernel::read, kernel::write);
    let groups = [
        collectives::register,
        linalg::register,
        memory::register,
        neural::register,
        pointwise::register,
        recurrent::register,
        spectral::register,
        windows::register,
    ];
    groups.into_iter().fold(codec, |codec, register| register(codec))
}

/// Ends a chain of fields.
fn done(_: &mut Record<'_>) -> Result<()> {
    Ok(())
}

fn read(fields: &mut Fields<'_>) -> Result<Thunk> {
    let (kind, kinds) = (fields.required("kind")?, &fields.scope.codec.kinds);
    let (name, label) = (kind.string()?, fields.optional::<String>("label")?);
    let thunk = if let Some((read, _)) = kinds.get(&*name) {
        read(fields)?
    } else if let Some((_, read)) = control::KINDS.iter().find(|known| known.0 == name) {
        read(fields)?
    } else {
        let mut names: Vec<_> = kinds.keys().map(String::as_str).collect();
        names.extend(control::KINDS.iter().map(|known| known.0));
        names.sort_unstable();
        let cause =
            format!("no kind is named {}; there are {}", brief(kind.text()), names.join(", "));
        return Err(kind.error(cause));
    };
    Ok(label.into_iter().fold(thunk, Thunk::with_label))
}

impl Form for Thunk {
    fn read(node: Node<'_>, scope: &Scope<'_>) -> Result<Self> {
        Fields::of(node, scope, read)
    }

    fn write(&self, writer: &Writer<'_>) -> Result<Json> {
        let json = Record::of(writer, |record| {
            record.word("kind", self.kind()).set_optional("label", self.label().map(String::from));
            if !matches!(self.body(), ThunkBody::Leaf(_)) {
                return control::write(self.body(), record);
            }
            let known = writer.codec.kinds.get(self.kind());
            known.and_then(|(_, write)| write(self, record)).unwrap_or_else(|| {
                Err(Error::unsupported("the kind has no form in files")
                    .with_help("give it one with `Codec::with_kind`"))
            })
        });
        json.map_err(|error| match self.label() {
            Some(label) => error.within(format_args!("{} {label:?}", self.kind())),
            None => error.within(self.kind()),
        })
    }
}
