//! Memory with an element type and a layout.

use se_core::{DType, Element, Error, ErrorKind, Result, SharedView, Slice, SliceMut};

use crate::device;
use crate::ffi::DLDevice;
use crate::layout::Layout;

/// Memory with an element type, a shape and strides. Clones share the memory.
///
/// Its [slices](Self::as_slice) run from the lowest address that it reaches to the highest. If it
/// is [contiguous](Self::is_contiguous), they are just its elements in order. Otherwise element
/// `[i, j]` is number `offset + i * strides[0] + j * strides[1]` of a slice, and the gaps may
/// belong to other tensors.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Exactly what the layout reaches.
    pub(crate) memory: SharedView<u8>,
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) is_read_only: bool,
}

impl Tensor {
    /// All of `memory` as a row-major tensor. It is a `Buffer` or a `SharedView`.
    pub fn new<T: Element>(memory: impl Into<SharedView<T>>, shape: &[usize]) -> Result<Self> {
        let (memory, layout) = (memory.into(), Layout::new(shape, None)?);
        let (has, needs) = (memory.len(), layout.reach.len());
        if has != needs {
            let message = format!("the shape {shape:?} has {needs} elements, and the memory {has}");
            return Err(Error::invalid(message));
        }
        Ok(Self { memory: memory.cast()?, dtype: T::DTYPE, layout, is_read_only: false })
    }

    /// Any view of `bytes`, for a type that is known at run time. `offset` and `strides` count
    /// elements, and a stride may be negative or zero.
    pub fn strided(
        bytes: &SharedView<u8>,
        dtype: DType,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let layout = Layout::new(shape, Some(strides))?;
        let (size, has) = (dtype.size(), bytes.len() / dtype.size());
        let [start, end] =
            [layout.reach.start, layout.reach.end].map(|at| offset as i128 + at as i128);
        if start < 0 || end > has as i128 {
            let message = format!("the tensor reaches elements {start}..{end} of only {has}");
            return Err(Error::invalid(message));
        }
        let memory = bytes.view(start as usize * size..end as usize * size)?;
        if !memory.is_empty() && !memory.as_slice().is_aligned(dtype.align()) {
            let ptr = memory.device_ptr();
            return Err(Error::invalid(format!("the address {ptr:?} is not aligned for {dtype}")));
        }
        Ok(Self { memory, dtype, layout, is_read_only: false })
    }

    /// The same tensor, which neither this handle nor a consumer of it may write.
    #[must_use]
    pub fn into_read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The step of each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// Where in its slices the element lies whose indices are all 0. That is at their start, unless
    /// a stride is negative.
    pub fn offset(&self) -> usize {
        self.layout.reach.start.unsigned_abs()
    }

    /// Whether it is row-major with no gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Whether writing it is refused.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Where it lives: the answer to `__dlpack_device__`.
    pub fn device(&self) -> Result<DLDevice> {
        device::encode(&self.memory.executor(), self.memory.space())
    }

    /// Its memory, to read. `T` is its element type, or `u8` for the bytes.
    pub fn as_slice<T: Element>(&self) -> Result<Slice<'_, T>> {
        self.check_type::<T>()?;
        self.memory.as_slice().cast()
    }

    /// Like [`as_slice`](Self::as_slice), to write.
    pub fn as_slice_mut<T: Element>(&self) -> Result<SliceMut<'_, T>> {
        self.check_type::<T>().and(self.check_writable())?;
        self.memory.as_slice_mut().cast()
    }

    /// Like [`as_slice_mut`](Self::as_slice_mut), as a view that outlives this handle.
    pub fn view<T: Element>(&self) -> Result<SharedView<T>> {
        self.check_type::<T>().and(self.check_writable())?;
        self.memory.cast()
    }

    fn check_type<T: Element>(&self) -> Result<()> {
        if T::DTYPE == self.dtype || T::DTYPE == DType::U8 {
            return Ok(());
        }
        Err(Error::invalid(format!("the tensor holds {}, not {}", self.dtype, T::DTYPE)))
    }

    fn check_writable(&self) -> Result<()> {
        if !self.is_read_only {
            return Ok(());
        }
        Err(Error::new(ErrorKind::FailedPrecondition, "the tensor is read-only")
            .with_help("read it through `as_slice`, or copy it to a buffer"))
    }
}
