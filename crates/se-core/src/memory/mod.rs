//! Device memory: buffers and their views, the pool behind them, and allocators.

mod allocation;
mod allocator;
mod buffer;
mod constant;
mod holding;
mod host_vec;
mod leaks;
mod pointer;
mod pool;
mod queries;
mod records;
mod scalar;
mod scratch;
mod shared;
mod size_class;
mod slice;
mod stats;

pub(crate) use allocation::{Allocation, Source};
pub use allocator::{AllocOptions, AllocRequest, Allocator, PoolAllocator};
pub(crate) use allocator::{AllocatorSlot, Loan};
pub use buffer::Buffer;
pub use constant::Constant;
pub(crate) use constant::ConstantState;
pub(crate) use holding::Holding;
pub(crate) use leaks::LeakWatch;
pub use pointer::{DevicePtr, MemorySpace, PointerInfo};
pub(crate) use pool::{Block, Pool};
pub use records::LiveAllocation;
pub(crate) use records::{Ledger, Note, Record};
pub use scalar::Scalar;
pub use scratch::Scratch;
pub use shared::SharedView;
pub use slice::{Slice, SliceMut};
pub use stats::{MemoryInfo, MemoryStats};

/// The alignment of every buffer that the library allocates, in bytes.
pub const ALIGNMENT: usize = 256;
