//! Tables of C functions, any of which a library may lack.

use std::fmt;

use crate::Library;

/// A table of a library's functions. [`functions!`](crate::functions) implements it.
pub trait Table {
    /// Looks each function up in `library`.
    ///
    /// # Safety
    /// Each symbol that `library` has must be a function of the declared signature, and the table
    /// must not be used after `library` is dropped.
    unsafe fn resolve(library: &Library) -> Self;

    /// The functions that the library lacks.
    fn missing(&self) -> Vec<&'static str>;
}

/// The error of calling a function that the installed library doesn't have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Missing(&'static str);

impl Missing {
    /// Says that `symbol` is missing.
    pub const fn new(symbol: &'static str) -> Self {
        Self(symbol)
    }

    /// The function's exported name.
    pub const fn symbol(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the installed library has no {}; install a newer one", self.0)
    }
}

impl std::error::Error for Missing {}

/// Declares `Api`, a [`Table`] with a field and a method for each function, and the module
/// `signature` with each function's type.
#[doc(hidden)]
#[macro_export]
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// The type of each function.
        #[allow(missing_docs, non_camel_case_types, non_snake_case, unused_imports)]
        pub mod signature {
            use super::*;
            $(pub type $name = unsafe extern "C" fn($($argument: $type),*) $(-> $result)?;)*
        }

        /// The library's functions. Where it lacks one, the field is `None` and the method fails.
        ///
        /// Each method is as unsafe as the C function of its name: the vendor's rules apply.
        #[allow(missing_docs, non_snake_case)]
        #[non_exhaustive]
        pub struct Api {
            $(pub $name: Option<signature::$name>,)*
        }

        #[allow(missing_docs, non_snake_case, unused_parens)]
        #[allow(clippy::missing_safety_doc, clippy::too_many_arguments)]
        impl Api {
            /// The exported name of each function.
            pub const SYMBOLS: &[&str] = &[$(stringify!($name)),*];

            $(
                #[inline]
                pub unsafe fn $name(
                    &self,
                    $($argument: $type),*
                ) -> Result<($($result)?), $crate::Missing> {
                    match self.$name {
                        // SAFETY: the caller follows the C function's rules.
                        Some(function) => Ok(unsafe { function($($argument),*) }),
                        None => Err($crate::Missing::new(stringify!($name))),
                    }
                }
            )*
        }

        impl $crate::Table for Api {
            unsafe fn resolve(library: &$crate::Library) -> Self {
                // SAFETY: the caller vouches for each signature, and keeps the library open.
                unsafe { Self { $($name: library.function(stringify!($name)),)* } }
            }

            fn missing(&self) -> Vec<&'static str> {
                let absent = [$(self.$name.is_none()),*];
                Self::SYMBOLS.iter().zip(absent).filter_map(|(s, a)| a.then_some(*s)).collect()
            }
        }

        impl ::core::fmt::Debug for Api {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                let missing = $crate::Table::missing(self);
                f.debug_struct("Api").field("missing", &missing).finish_non_exhaustive()
            }
        }
    };
}

/// Declares `load` and `report` in a module that has an `Api`, given an expression that searches
/// for the library and yields a [`Loaded`](crate::Loaded).
#[doc(hidden)]
#[macro_export]
macro_rules! lazily {
    ($search:expr) => {
        static LOADED: ::std::sync::LazyLock<$crate::Loaded<Api>> =
            ::std::sync::LazyLock::new(|| $search);

        /// The library's functions, or why it can't be used. The first call searches for it.
        #[inline]
        pub fn load() -> Result<&'static Api, &'static $crate::Report> {
            LOADED.api()
        }

        /// What the search for the library tried and found. The first call searches for it.
        pub fn report() -> &'static $crate::Report {
            LOADED.report()
        }
    };
}
