//! The CUDA driver's functions for tensor maps, which check each documented requirement.
//!
//! No simulated kernel can use a map, since that takes PTX.

use std::ffi::c_void;

use se_cuda_sys::driver::*;

use super::call;
use crate::engine::NVIDIA;
use crate::ffi::{exports, list, put};
use crate::refusal::{Outcome, refusal, require};

/// All of a map but its box.
struct Tensor {
    data_type: CUtensorMapDataType,
    address: usize,
    extents: Vec<u64>,
    strides: Vec<u64>,
    steps: Vec<u32>,
    /// The interleave, the swizzle, the promotion and the fill.
    modes: [u32; 4],
}

impl Tensor {
    fn element_bits(&self) -> Outcome<u64> {
        Ok(match self.data_type {
            CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B | CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B => 4,
            CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B => 6,
            CU_TENSOR_MAP_DATA_TYPE_UINT8 => 8,
            CU_TENSOR_MAP_DATA_TYPE_UINT16
            | CU_TENSOR_MAP_DATA_TYPE_FLOAT16
            | CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 => 16,
            CU_TENSOR_MAP_DATA_TYPE_UINT64
            | CU_TENSOR_MAP_DATA_TYPE_INT64
            | CU_TENSOR_MAP_DATA_TYPE_FLOAT64 => 64,
            other if other <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ => 32,
            other => return Err(refusal!(InvalidValue, "there is no data type {other}")),
        })
    }

    /// Checks all but the box, of which `inner` is the innermost extent, and gives the map.
    fn encode(&self, inner: u32) -> Outcome<[u64; 16]> {
        let ([interleave, swizzle, promotion, fill], bits) = (self.modes, self.element_bits()?);
        let mut session = NVIDIA.active()?;
        let device = session.current_device()?;
        require!(device.has_clusters, NotSupported, "{} has no tensor maps", device.architecture);
        let is_new = bits < 8 || swizzle > CU_TENSOR_MAP_SWIZZLE_128B;
        require!(!is_new, InvalidValue, "packed types and swizzles with atoms are not simulated");
        require!(
            interleave <= 2 && promotion <= 3 && fill <= 1,
            InvalidValue,
            "a mode is unknown: {:?}",
            self.modes
        );
        let is_plain = interleave == CU_TENSOR_MAP_INTERLEAVE_NONE;
        require!(
            is_plain || self.extents.len() >= 3,
            InvalidValue,
            "an interleaved tensor needs a rank of 3"
        );
        let is_wide = interleave == CU_TENSOR_MAP_INTERLEAVE_32B;
        require!(
            !is_wide || swizzle == CU_TENSOR_MAP_SWIZZLE_32B,
            InvalidValue,
            "an interleave of 32 bytes needs that swizzle"
        );
        let alignment = if is_wide { 32 } else { 16 };
        check_address(self.address, alignment)?;
        let extents = &self.extents;
        require!(
            extents.iter().all(|extent| (1..=1 << 32).contains(extent)),
            InvalidValue,
            "the extents {extents:?} are not within 1 to 2^32"
        );
        let mut inside = u128::from(bits / 8);
        for (&stride, &extent) in self.strides.iter().zip(extents) {
            require!(
                stride.is_multiple_of(alignment) && stride < 1 << 40,
                InvalidValue,
                "the stride {stride} is not a multiple of {alignment} below 2^40"
            );
            require!(
                u128::from(stride) >= inside * u128::from(extent),
                InvalidValue,
                "the stride {stride} does not hold the dimension inside it"
            );
            inside = stride.into();
        }
        let steps = &self.steps;
        require!(
            steps.iter().all(|step| (1..=8).contains(step)),
            InvalidValue,
            "the element strides {steps:?} are not within 1 to 8"
        );
        let bytes = u64::from(inner) * bits / 8;
        require!(
            !is_plain || swizzle == 0 || bytes <= 16 << swizzle,
            InvalidValue,
            "the box's inner {bytes} bytes exceed the swizzle"
        );
        let is_float = self.data_type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
        require!(
            is_float || fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            InvalidValue,
            "only floating-point types can be filled with NaN"
        );
        let mut map = [0; 16];
        map[0] = self.address as u64;
        map[3..3 + extents.len()].copy_from_slice(extents);
        map[8..8 + self.strides.len()].copy_from_slice(&self.strides);
        Ok(map)
    }
}

fn check_address(address: usize, alignment: u64) -> Outcome {
    let is_valid = address != 0 && (address as u64).is_multiple_of(alignment);
    require!(is_valid, InvalidValue, "{address:#x} is null, or not aligned to {alignment} bytes");
    Ok(())
}

exports! { SYMBOLS;
    fn cuTensorMapEncodeTiled(
        map: *mut CUtensorMap, data_type: CUtensorMapDataType, rank: u32, address: *mut c_void,
        extents: *const u64, strides: *const u64, tile: *const u32, steps: *const u32,
        interleave: CUtensorMapInterleave, swizzle: CUtensorMapSwizzle,
        promotion: CUtensorMapL2promotion, fill: CUtensorMapFloatOOBfill,
    ) {
        check_address(map as _, 64)?;
        require!((1..=5).contains(&rank), InvalidValue, "the rank {rank} is not within 1 to 5");
        let (extents, strides, steps) =
            (list(extents, rank)?, list(strides, rank - 1)?, list(steps, rank)?);
        let modes = [interleave, swizzle, promotion, fill];
        let (tensor, tile) = (
            Tensor { data_type, address: address as _, extents, strides, steps, modes },
            list(tile, rank)?,
        );
        let encoded = tensor.encode(tile[0])?;
        require!(
            tile.iter().all(|side| (1..=256).contains(side)),
            InvalidValue,
            "the box {tile:?} is not within 1 to 256"
        );
        let is_whole =
            interleave != 0 || (u64::from(tile[0]) * tensor.element_bits()?).is_multiple_of(128);
        require!(is_whole, InvalidValue, "the box's inner extent is not a multiple of 16 bytes");
        put(map.cast(), encoded)
    }
}
