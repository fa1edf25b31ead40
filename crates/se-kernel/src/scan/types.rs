//! As much of C++'s types as a launch can be checked against.

use std::collections::HashMap;

use se_core::DType;
use se_core::kernel::Parameter;

use super::syntax::{angle_end, group_end};
use crate::lex::{Token, at};

/// Words that may stand anywhere in a declaration, and don't change what a kernel receives.
const NEUTRAL: &[&str] = &[
    "volatile",
    "typedef",
    "typename",
    "struct",
    "class",
    "union",
    "enum",
    "__restrict__",
    "__restrict",
    "__grid_constant__",
];
const BASIC: &[&str] =
    &["void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned"];

pub(crate) fn is_keyword(word: &str) -> bool {
    word == "const" || NEUTRAL.contains(&word) || BASIC.contains(&word)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// It may be anything, even `const`.
    Unknown,
    /// A class, an enumeration or `void`: its size is the compiler's to tell.
    Opaque,
    /// Signedness is not kept, since callers mix it as freely as C does.
    Integer(usize),
    Float(DType),
    Pointer {
        mutable: bool,
        to: Option<DType>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Type {
    shape: Shape,
    is_const: bool,
}

impl Type {
    pub(super) const UNKNOWN: Self = Self::new(Shape::Unknown);
    pub(super) const CLASS: Self = Self::new(Shape::Opaque);

    const fn new(shape: Shape) -> Self {
        Self { shape, is_const: false }
    }

    fn pointer(self) -> Self {
        let to = if let Shape::Float(dtype) = self.shape { Some(dtype) } else { None };
        Self::new(Shape::Pointer { mutable: !self.is_const && self.shape != Shape::Unknown, to })
    }

    pub(super) fn parameter(self) -> Option<Parameter> {
        match self.shape {
            Shape::Unknown | Shape::Opaque => None,
            Shape::Integer(size) => Some(Parameter::value(size)),
            Shape::Float(dtype) => Some(Parameter::value(dtype.size()).with_dtype(dtype)),
            Shape::Pointer { mutable, to } => {
                let pointer = Parameter::pointer(mutable);
                Some(to.map_or(pointer, |dtype| pointer.with_dtype(dtype)))
            }
        }
    }
}

/// Every type and constant so far.
#[derive(Default)]
pub(super) struct Names {
    qualified: HashMap<String, Type>,
    /// For each name without its namespace, the type on which all namespaces agree.
    agreed: HashMap<String, Type>,
    /// A using-directive or an inline namespace lets names be seen where we don't look.
    pub(super) leak: bool,
}

impl Names {
    pub(super) fn insert(&mut self, prefix: &str, name: &str, ty: Type) {
        self.qualified.insert(format!("{prefix}{name}"), ty);
        let agreed = self.agreed.entry(name.to_owned()).or_insert(ty);
        *agreed = if *agreed == ty { ty } else { Type::UNKNOWN };
    }
}

/// The names that are visible at one place in the source.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) names: &'a Names,
    /// The enclosing namespaces, each followed by `::`.
    pub(super) prefix: &'a str,
    pub(super) template_arguments: &'a [(String, Type)],
}

impl<'a> Scope<'a> {
    /// The qualified name and the type of what the source declared as `name`.
    pub(super) fn declared(&self, name: &str) -> Option<(&'a String, &'a Type)> {
        if let Some(global) = name.strip_prefix("::") {
            return self.names.qualified.get_key_value(global);
        }
        let ends = self.prefix.rmatch_indices("::").map(|(end, _)| end + 2).chain([0]);
        let mut names = ends.map(|end| format!("{}{name}", &self.prefix[..end]));
        names.find_map(|name| self.names.qualified.get_key_value(&name))
    }

    fn named(&self, name: &str) -> Type {
        if let Some((_, ty)) = self.template_arguments.iter().find(|argument| argument.0 == name) {
            return *ty;
        }
        let ty = self.declared(name).map_or_else(|| Type::new(built_in(name)), |(_, ty)| *ty);
        let rival = self.names.agreed.get(name.rsplit("::").next().unwrap_or(name));
        if self.names.leak && rival.is_some_and(|rival| *rival != ty) { Type::UNKNOWN } else { ty }
    }

    /// The type of a declaration of one name, or of none.
    pub(super) fn type_of(&self, tokens: &[Token]) -> Type {
        let (base, length) = self.specifiers(tokens);
        let is_unsure = tokens.iter().any(|token| token.unsure);
        if is_unsure { Type::UNKNOWN } else { declarator(base, &tokens[length..], true) }
    }

    /// The type that a declaration starts with, and the number of its tokens.
    pub(super) fn specifiers(&self, tokens: &[Token]) -> (Type, usize) {
        let (mut words, mut named, mut is_const, mut index) = (Vec::new(), None, false, 0);
        while let Some(token) = tokens.get(index) {
            match &*token.text {
                "const" => is_const = true,
                word if NEUTRAL.contains(&word) => {}
                word if BASIC.contains(&word) => words.push(word),
                "{" => {
                    (named, index) = (Some(Type::CLASS), group_end(tokens, index));
                    continue;
                }
                word if (token.is_name() || word == "::")
                    && named.is_none()
                    && words.is_empty() =>
                {
                    let (ty, length) = self.qualified(&tokens[index..]);
                    (named, index) = (Some(ty), index + length);
                    continue;
                }
                _ => break,
            }
            index += 1;
        }
        let ty = match named {
            Some(named) if words.is_empty() => named,
            Some(_) => Type::UNKNOWN,
            None => Type::new(basic(&words)),
        };
        (Type { is_const: is_const || ty.is_const, ..ty }, index.min(tokens.len()))
    }

    /// The type with a name such as `a::b<c>`, and the number of its tokens.
    fn qualified(&self, tokens: &[Token]) -> (Type, usize) {
        let (mut name, mut index) = (String::new(), 0);
        while let Some(token) = tokens.get(index) {
            let wants_name = name.is_empty() || name.ends_with("::");
            match &*token.text {
                "<" => index = angle_end(tokens, index).unwrap_or(tokens.len()),
                text if text == "::" || wants_name && token.is_name() => {
                    name.push_str(text);
                    index += 1;
                }
                _ => break,
            }
        }
        (self.named(&name), index)
    }
}

/// Applies stars and brackets to `ty`. An array is a pointer if it `decays`, as a parameter does.
pub(super) fn declarator(mut ty: Type, tokens: &[Token], decays: bool) -> Type {
    let mut names = 0;
    for (index, token) in tokens.iter().enumerate() {
        match &*token.text {
            "*" if names == 0 => ty = ty.pointer(),
            "const" => ty.is_const = true,
            word if NEUTRAL.contains(&word) => {}
            "[" if decays && matches!(at(tokens, group_end(tokens, index)), "" | "[") => {
                return ty.pointer();
            }
            _ if token.is_name() && names == 0 => names += 1,
            _ => return Type::UNKNOWN,
        }
    }
    ty
}

fn basic(words: &[&str]) -> Shape {
    let count = |word| words.iter().filter(|&&other| other == word).count();
    match words {
        [] => Shape::Unknown,
        ["void"] => Shape::Opaque,
        ["float"] => Shape::Float(DType::F32),
        ["double"] => Shape::Float(DType::F64),
        _ if count("double") + count("float") + count("void") > 0 => Shape::Unknown,
        _ if count("char") + count("bool") > 0 => Shape::Integer(1),
        _ if count("short") > 0 => Shape::Integer(2),
        _ if count("long") > 1 => Shape::Integer(8),
        _ if count("long") > 0 => Shape::Integer(size_of::<std::ffi::c_long>()),
        _ => Shape::Integer(4),
    }
}

/// The types of the usual includes.
fn built_in(name: &str) -> Shape {
    let name = name.trim_start_matches("::").trim_start_matches("std::");
    let lane = name.strip_suffix(['1', '2', '3', '4']).unwrap_or_default().trim_start_matches('u');
    match name {
        "int8_t" | "uint8_t" => Shape::Integer(1),
        "int16_t" | "uint16_t" | "char16_t" => Shape::Integer(2),
        "int32_t" | "uint32_t" | "char32_t" => Shape::Integer(4),
        "int64_t" | "uint64_t" | "size_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t" => {
            Shape::Integer(8)
        }
        "half" | "__half" => Shape::Float(DType::F16),
        "nv_bfloat16" | "__nv_bfloat16" => Shape::Float(DType::BF16),
        "dim3" | "half2" | "__half2" | "nv_bfloat162" | "__nv_bfloat162" => Shape::Opaque,
        _ if BASIC.contains(&lane) || lane == "longlong" => Shape::Opaque,
        _ => Shape::Unknown,
    }
}
