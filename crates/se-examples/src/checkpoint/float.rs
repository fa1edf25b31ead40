//! Reading a tensor of any float type as `f32`.

use half::{bf16, f16};
use se_program::safetensors::TensorFile;
use stream_executor::{DType, Result};

/// Elements that are converted at a time, few enough to stay in cache.
const CHUNK: usize = 16 << 10;

/// Fills a slice from a named tensor, from the element with an index on.
pub(super) type Reader = fn(&TensorFile, &str, usize, &mut [f32]) -> Result<()>;

/// What reads a tensor of `dtype`, if that is a float.
pub(super) fn reader(dtype: DType) -> Option<Reader> {
    Some(match dtype {
        DType::F32 => |file, name, start, values| {
            file.read_bytes(name, 4 * start as u64, bytemuck::cast_slice_mut(values))
        },
        DType::F16 => |file, name, start, values| convert(file, name, start, values, f16::to_f32),
        DType::BF16 => |file, name, start, values| convert(file, name, start, values, bf16::to_f32),
        DType::F64 => |file, name, start, values| convert(file, name, start, values, narrow),
        _ => return None,
    })
}

fn narrow(value: f64) -> f32 {
    value as f32
}

fn convert<T: bytemuck::Pod>(
    file: &TensorFile,
    name: &str,
    start: usize,
    values: &mut [f32],
    convert: impl Fn(T) -> f32,
) -> Result<()> {
    let mut buffer = vec![T::zeroed(); values.len().min(CHUNK)];
    for (chunk, first) in values.chunks_mut(CHUNK).zip((start as u64..).step_by(CHUNK)) {
        let elements = &mut buffer[..chunk.len()];
        file.read_bytes(name, first * size_of::<T>() as u64, bytemuck::cast_slice_mut(elements))?;
        chunk.iter_mut().zip(elements).for_each(|(value, element)| *value = convert(*element));
    }
    Ok(())
}
