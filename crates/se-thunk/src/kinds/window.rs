//! One window of a dynamic slice, and the step that copies it.

use se_core::kernel::{ByValue, Image};
use se_core::{Args, Block, DType, Error, KernelSpec, LaunchConfig, Result};

use crate::tensor::Form;
use crate::{Access, Action, Kind, Operand, Region, Setup};

/// The most dimensions. `window.cu` has the same number.
const RANK: usize = 6;
const THREADS: usize = 256;
/// The bytes that are worth a block of their own on the host.
const BLOCK_BYTES: usize = 64 << 10;
/// The types of an offset, in the order of their codes from 1.
const OFFSET_TYPES: [DType; 4] = [DType::I32, DType::U32, DType::I64, DType::U64];

/// A box within a row-major array. It counts as touching all of that array.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The array.
    pub parent: Region,
    /// Its element type.
    pub dtype: DType,
    /// The size of each of its dimensions, of which there are up to 6.
    pub shape: Vec<usize>,
    /// Where the box starts in each. Each is clamped, so that the box lies within the array.
    pub offsets: Vec<Offset>,
    /// The size of the box in each.
    pub sizes: Vec<usize>,
    /// Where the children find the box, in row-major order.
    pub region: Region,
    /// Whether it is copied out, back, or both.
    pub access: Access,
}

/// Where a [`Window`] starts in one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Offset {
    /// At this element.
    Fixed(usize),
    /// At the `i32`, `u32`, `i64` or `u64` in this region.
    Read(Region, DType),
}

#[derive(Debug)]
pub(crate) struct WindowCopy {
    window: Window,
    is_back: bool,
}

/// For each dimension: the array's size, the box's, the fixed offset, and the code of the type of
/// one that is read. Then the bytes of an element, and whether the copy goes back.
type Geometry = [[u64; RANK]; 5];

impl Window {
    /// The box of `parent` that has, in each of its `dimensions`, the array's size, an offset and a
    /// size of its own. It is copied out to `region`, and not back.
    pub fn new(
        parent: Region,
        dtype: DType,
        dimensions: &[(usize, Offset, usize)],
        region: Region,
    ) -> Self {
        let (shape, offsets, sizes) = dimensions.iter().copied().collect();
        Self { parent, dtype, shape, offsets, sizes, region, access: Access::Read }
    }

    /// Has it copied back: as well, if it is updated, or only, if it is overwritten.
    #[must_use]
    pub fn with_access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    pub(crate) fn copy(&self, is_back: bool) -> WindowCopy {
        WindowCopy { window: self.clone(), is_back }
    }

    pub(crate) fn offset_regions(&self) -> impl Iterator<Item = Region> {
        self.offsets.iter().filter_map(|offset| match *offset {
            Offset::Read(region, dtype) => region.elements(dtype, ..1).ok(),
            Offset::Fixed(_) => None,
        })
    }
}

impl Kind for WindowCopy {
    fn name(&self) -> &str {
        "dynamic_slice"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        let Window { parent, dtype, shape, offsets, sizes, region, .. } = &self.window;
        let rank = shape.len();
        if rank > RANK || offsets.len() != rank || sizes.len() != rank {
            let (offsets, sizes) = (offsets.len(), sizes.len());
            return Err(Error::invalid(format!(
                "it has {rank} dimensions, {offsets} offsets and {sizes} sizes: they must be equal, and at most {RANK}"
            )));
        }
        if let Some(axis) = (0..rank).find(|&axis| sizes[axis] > shape[axis]) {
            let (size, most) = (sizes[axis], shape[axis]);
            return Err(Error::invalid(format!(
                "in dimension {axis} the window has {size}, and its parent {most}"
            )));
        }
        let access = match self.is_back {
            true => (Access::Update, Access::Read),
            false => (Access::Read, Access::Overwrite),
        };
        let mut operands = vec![
            Operand::new("the parent", *parent, access.0)
                .holding(*dtype, Form(*dtype, shape).elements()?),
            Operand::new("the window", *region, access.1)
                .holding(*dtype, Form(*dtype, sizes).elements()?),
        ];
        for (axis, offset) in offsets.iter().enumerate() {
            if let Offset::Read(region, dtype) = *offset {
                if !OFFSET_TYPES.contains(&dtype) {
                    return Err(Error::invalid(format!(
                        "offset {axis} is {dtype}, not i32, u32, i64 or u64"
                    )));
                }
                operands.push(
                    Operand::new(format!("offset {axis}"), region, Access::Read).holding(dtype, 1),
                );
            }
        }
        Ok(operands)
    }

    fn details(&self) -> String {
        format!("{:?} of {}", self.window.sizes, Form(self.window.dtype, &self.window.shape))
    }

    fn initialize(&self, setup: &mut Setup<'_>) -> Result<Action> {
        let kernel = setup.shared("window", |setup| {
            let source = Image::source(include_str!("window.cu")).with_name("window.cu");
            setup.executor().load_kernel(&KernelSpec::rust("window", copy_rows).with_image(source))
        })?;
        let (geometry, is_back) = (self.geometry(), self.is_back);
        let units = geometry[1].iter().product::<u64>() as usize;
        let per_block = if setup.executor().has(se_core::Capability::RustKernels) {
            BLOCK_BYTES / geometry[4][0] as usize
        } else {
            THREADS
        };
        let config =
            LaunchConfig::new(units.div_ceil(per_block).min(65_535) as u32, THREADS as u32);
        Ok(Action::new(move |stream, views| {
            let (mut args, mut next) = (Args::new(), 2..);
            let (from, to) = if is_back { (1, 0) } else { (0, 1) };
            args.value(geometry).read(views.input(from)?).write(views.output(to)?);
            for code in geometry[3] {
                let offset = (code != 0).then(|| next.next()).flatten();
                args.read_or_null(offset.map(|index| views.input(index)).transpose()?);
            }
            // SAFETY: the offsets are clamped, so each unit lies in both checked operands, and one
            // thread copies it.
            unsafe { stream.launch(&kernel, config, &args) }
        }))
    }
}

impl WindowCopy {
    /// Leading dimensions of 1 fill the rank up.
    fn geometry(&self) -> Geometry {
        let Window { dtype, shape, offsets, sizes, .. } = &self.window;
        let mut geometry = [[1; RANK], [1; RANK], [0; RANK], [0; RANK], [0; RANK]];
        for (axis, to) in (RANK - shape.len()..RANK).enumerate() {
            (geometry[0][to], geometry[1][to]) = (shape[axis] as u64, sizes[axis] as u64);
            match offsets[axis] {
                Offset::Fixed(offset) => geometry[2][to] = offset as u64,
                Offset::Read(_, dtype) => {
                    geometry[3][to] = OFFSET_TYPES
                        .iter()
                        .position(|&known| known == dtype)
                        .map_or(0, |at| at as u64 + 1);
                }
            }
        }
        geometry[4][..2].copy_from_slice(&[dtype.size() as u64, self.is_back.into()]);
        geometry
    }
}

/// The Rust form of `window.cu`. Each block takes a run of the box's elements.
#[allow(clippy::too_many_arguments)]
fn copy_rows(
    block: &Block,
    ByValue([shape, sizes, fixed, codes, [unit, is_back, ..]]): ByValue<Geometry>,
    from: *const u8,
    to: *mut u8,
    a: *const u8,
    b: *const u8,
    c: *const u8,
    d: *const u8,
    e: *const u8,
    f: *const u8,
) {
    let starts: [u64; RANK] = std::array::from_fn(|axis| {
        let at = [a, b, c, d, e, f][axis];
        // SAFETY: an offset with a code is an aligned operand of that type.
        let offset = unsafe {
            match codes[axis] {
                1 => at.cast::<i32>().read().max(0) as u64,
                2 => at.cast::<u32>().read().into(),
                3 => at.cast::<i64>().read().max(0) as u64,
                4 => at.cast::<u64>().read(),
                _ => fixed[axis],
            }
        };
        offset.min(shape[axis] - sizes[axis])
    });
    let mine = block.chunk(sizes.iter().product::<u64>() as usize);
    let (mut near, end) = (mine.start as u64, mine.end as u64);
    while near < end {
        let (mut far, mut rest, mut stride) = (0, near, 1);
        for axis in (0..RANK).rev() {
            far += (starts[axis] + rest % sizes[axis]) * stride;
            (rest, stride) = (rest / sizes[axis], stride * shape[axis]);
        }
        let run = (sizes[RANK - 1] - near % sizes[RANK - 1]).min(end - near);
        let (source, target) = if is_back == 0 { (far, near) } else { (near, far) };
        let bytes = |elements: u64| (elements * unit) as usize;
        // SAFETY: the run lies within one row of the box, on both sides.
        unsafe {
            from.add(bytes(source)).copy_to_nonoverlapping(to.add(bytes(target)), bytes(run))
        };
        near += run;
    }
}
