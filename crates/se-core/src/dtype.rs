//! Element types, named at run time.

use std::any::TypeId;
use std::fmt;

use crate::{Complex32, Complex64, Pod, bf16, f16};

/// A numeric type that has a [`DType`].
pub trait Element: Pod + Send + Sync + sealed::Sealed {
    /// The run-time name of this type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! dtypes {
    ($($variant:ident $ty:ident $name:literal $c_name:literal,)*) => {
        /// The type of a buffer's elements, for code that learns it at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($ty), "`.")] $variant,)*
        }

        impl DType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The `DType` of `T`, if it has one.
            #[inline]
            pub fn of<T: 'static>() -> Option<Self> {
                $(if TypeId::of::<T>() == TypeId::of::<$ty>() {
                    return Some(Self::$variant);
                })*
                None
            }

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$ty>(),)*
                }
            }

            /// The alignment of one element, in bytes.
            pub const fn align(self) -> usize {
                match self {
                    $(Self::$variant => align_of::<$ty>(),)*
                }
            }

            /// The short name, such as `f32` or `c64`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The type's name in [portable source](crate::kernel::Format::PortableSource), such as
            /// `float`, to pick a template's instance at run time. The half types need `cuda_fp16.h`
            /// or `cuda_bf16.h`. The complex ones are `float2` and `double2`, which are aligned to
            /// their size.
            pub const fn c_name(self) -> &'static str {
                match self {
                    $(Self::$variant => $c_name,)*
                }
            }
        }

        $(
            impl sealed::Sealed for $ty {}
            impl Element for $ty {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes! {
    U8 u8 "u8" "unsigned char",
    I8 i8 "i8" "signed char",
    U16 u16 "u16" "unsigned short",
    I16 i16 "i16" "short",
    U32 u32 "u32" "unsigned int",
    I32 i32 "i32" "int",
    U64 u64 "u64" "unsigned long long",
    I64 i64 "i64" "long long",
    F16 f16 "f16" "__half",
    BF16 bf16 "bf16" "__nv_bfloat16",
    F32 f32 "f32" "float",
    F64 f64 "f64" "double",
    C64 Complex32 "c64" "float2",
    C128 Complex64 "c128" "double2",
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
