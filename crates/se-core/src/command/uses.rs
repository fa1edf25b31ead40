//! The memory that a command touches.

use std::marker::PhantomData;
use std::ops::Deref;

use smallvec::SmallVec;

use crate::memory::Allocation;
use crate::order::{Access, Span};

/// Bytes of an allocation that a command touches.
#[derive(Clone, Copy)]
pub(crate) struct Use<'a> {
    pub(crate) allocation: &'a Allocation,
    pub(crate) span: Span,
    pub(crate) access: Access,
}

/// A list whose borrows end at its last use, as a `Vec`'s do. Those of a `SmallVec` would last
/// until it is dropped, and so keep a caller from reading a buffer after launching with it.
#[derive(Clone, Default)]
pub(crate) struct Uses<'a> {
    /// Each is really a `Use<'a>`. Dropping the list follows none of them.
    list: SmallVec<[Use<'static>; 12]>,
    borrow: PhantomData<Use<'a>>,
}

impl<'a> Uses<'a> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { list: SmallVec::new(), borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn push(&mut self, used: Use<'a>) {
        // SAFETY: only the lifetime changes, and `deref`, the one way out, gives it back.
        self.list.push(unsafe { std::mem::transmute::<Use<'a>, Use<'static>>(used) });
    }
}

impl<'a> Deref for Uses<'a> {
    type Target = [Use<'a>];

    #[inline]
    fn deref(&self) -> &[Use<'a>] {
        &self.list
    }
}

impl<'l, 'a> IntoIterator for &'l Uses<'a> {
    type Item = &'l Use<'a>;
    type IntoIter = std::slice::Iter<'l, Use<'a>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
