//! A framework's tensor type: views that share memory, with element types chosen at run time.
//!
//! A `SharedView` clones cheaply and has no lifetime. Library calls take bytes for any element type,
//! so nothing here is generic but the way in and the way out.

use stream_executor::prelude::*;

#[derive(Clone)]
struct Matrix {
    stream: Stream,
    /// From the first element on. A call uses only as much as its layout spans.
    bytes: SharedView<u8>,
    dtype: DType,
    sizes: [usize; 2],
    strides: [usize; 2],
}

impl Matrix {
    fn zeros(stream: &Stream, dtype: DType, sizes: [usize; 2]) -> Result<Self> {
        let bytes = stream.alloc::<u8>(sizes[0] * sizes[1] * dtype.size())?.into_shared();
        Ok(Self { stream: stream.clone(), bytes, dtype, sizes, strides: [sizes[1], 1] })
    }

    fn new<T: Element>(stream: &Stream, sizes: [usize; 2], elements: &[T]) -> Result<Self> {
        let matrix = Self::zeros(stream, T::DTYPE, sizes)?;
        stream.upload_into(elements, &matrix.bytes.cast::<T>()?)?;
        Ok(matrix)
    }

    fn transposed(&self) -> Self {
        let swap = |[a, b]: [usize; 2]| [b, a];
        Self { sizes: swap(self.sizes), strides: swap(self.strides), ..self.clone() }
    }

    fn row(&self, index: usize) -> Result<Self> {
        if index >= self.sizes[0] {
            return Err(Error::invalid(format!("there is no row {index} of {}", self.sizes[0])));
        }
        let bytes = self.bytes.view(index * self.strides[0] * self.dtype.size()..)?;
        Ok(Self { bytes, sizes: [1, self.sizes[1]], ..self.clone() })
    }

    fn matmul(&self, other: &Self) -> Result<Self> {
        if self.dtype != other.dtype {
            return Err(Error::invalid(format!("{} times {}", self.dtype, other.dtype)));
        }
        let product = Self::zeros(&self.stream, self.dtype, [self.sizes[0], other.sizes[1]])?;
        let [a, b, c] = [self, other, &product]
            .map(|m| MatrixLayout::strided(m.sizes[0], m.sizes[1], m.strides[0], m.strides[1]));
        let gemm = Gemm::from_layouts(a, b, c).with_dtype(self.dtype);
        self.stream.gemm(&gemm, &self.bytes, &other.bytes, &product.bytes)?;
        Ok(product)
    }

    /// Writes through a shared reference: all views of the memory see it.
    fn assign(&self, from: &Self) -> Result<()> {
        let [x, y] = [from, self]
            .map(|m| TensorLayout::strided(m.sizes.into_iter().zip(m.strides)).with_dtype(m.dtype));
        self.stream.transform(&Transform::new(x, y), &from.bytes, &self.bytes)
    }

    fn to_dtype(&self, dtype: DType) -> Result<Self> {
        let dense = Self::zeros(&self.stream, dtype, self.sizes)?;
        dense.assign(self).map(|()| dense)
    }

    fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.stream.download(&self.to_dtype(T::DTYPE)?.bytes.cast::<T>()?)
    }
}

pub(crate) fn main() -> Result<()> {
    let stream = stream_executor::open("auto")?.stream()?;
    let a = Matrix::new(&stream, [2, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;

    for dtype in [DType::F32, DType::F16] {
        let a = a.to_dtype(dtype)?;
        let gram = a.matmul(&a.transposed())?.to_vec::<f32>()?;
        println!("A·Aᵀ in {dtype} is {gram:?}");
        assert_eq!(gram, [14.0, 32.0, 32.0, 77.0]);
    }

    let transposed = a.transposed();
    a.row(0)?.assign(&a.row(1)?)?;
    assert_eq!(transposed.to_vec::<f32>()?, [4.0, 4.0, 5.0, 5.0, 6.0, 6.0]);
    Ok(())
}
