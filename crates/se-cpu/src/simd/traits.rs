//! The operations on vectors.

use super::{Number, Real, Strided, half};

/// Vectors of one element type on one instruction set. A value of this type proves that the CPU has
/// it.
///
/// The operations compile to single instructions only inside [`Vectors::enter`], so whatever lies
/// between that call and an operation must be `#[inline(always)]`; `inlined!` marks closures so.
pub(crate) trait Vectors: Copy + Send + Sync {
    type Scalar: Number;
    type Vector: Copy;

    /// Elements in a vector: a power of two, at most 16.
    const LANES: usize;
    /// Vectors across a matrix-product tile: 2 with 16 registers, and 4 with 32.
    const TILE_VECTORS: usize;
    /// Whether these vectors are worth the time to compile kernels for special shapes.
    const IS_TUNED: bool = true;
    /// If not, [`Vectors::accumulate`] takes each lane of a factor for a pair of elements.
    const ONE_PRODUCT_A_LANE: bool = !Self::Scalar::IS_INTEGER;

    /// Calls `f` in a function of its own that is compiled for this instruction set.
    fn enter<R>(self, f: impl FnOnce() -> R) -> R;

    fn splat(self, x: Self::Scalar) -> Self::Vector;

    /// # Safety
    ///
    /// `LANES` elements at `from` are readable.
    unsafe fn load(self, from: *const Self::Scalar) -> Self::Vector;

    /// # Safety
    ///
    /// `LANES` elements at `to` are writable.
    unsafe fn store(self, to: *mut Self::Scalar, x: Self::Vector);

    /// Loads the first `len` lanes, and sets the others to `rest`.
    ///
    /// # Safety
    ///
    /// `len` is at most `LANES`, and that many elements at `from` are readable.
    #[inline(always)]
    unsafe fn load_first(
        self,
        from: *const Self::Scalar,
        len: usize,
        rest: Self::Scalar,
    ) -> Self::Vector {
        let lanes: [Self::Scalar; 16] = std::array::from_fn(|lane| {
            if lane < len.min(Self::LANES) {
                // SAFETY: only the first `len` elements are read.
                unsafe { from.add(lane).read_unaligned() }
            } else {
                rest
            }
        });
        // SAFETY: no vector has more than 16 lanes.
        unsafe { self.load(lanes.as_ptr()) }
    }

    /// Stores the first `len` lanes.
    ///
    /// # Safety
    ///
    /// `len` is at most `LANES`, and that many elements at `to` are writable.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Scalar, len: usize, x: Self::Vector) {
        let lanes = self.lanes(x);
        // SAFETY: both sides have `len` elements.
        unsafe {
            to.cast::<u8>()
                .copy_from_nonoverlapping(lanes.as_ptr().cast(), len * size_of::<Self::Scalar>())
        }
    }

    /// Asks for the cache line at `at`, any address, in order to write it. Stores retire in order,
    /// so without this they would win their lines from other cores one at a time.
    #[inline(always)]
    fn prefetch_to_write<T>(self, at: *const T) {
        crate::cache::prefetch(at);
    }

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// `a * b + c`, rounded once where the CPU can.
    #[inline(always)]
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
        self.add(self.mul(a, b), c)
    }

    #[inline(always)]
    fn sum_of_lanes(self, x: Self::Vector) -> Self::Scalar {
        let lanes = self.lanes(x);
        lanes[1..Self::LANES].iter().fold(lanes[0], |sum, &lane| sum.plus(lane))
    }

    /// `sum + a * b` for elements of the operands of a matrix product.
    #[inline(always)]
    fn accumulate(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector {
        self.mul_add(a, b, sum)
    }

    /// The lanes of `x`, followed by zeros.
    #[inline(always)]
    fn lanes(self, x: Self::Vector) -> [Self::Scalar; 16] {
        let mut lanes = [Self::Scalar::ZERO; 16];
        // SAFETY: no vector has more than 16 lanes.
        unsafe { self.store(lanes.as_mut_ptr(), x) };
        lanes
    }

    /// Writes the transpose of an 8 × 8 block.
    ///
    /// # Safety
    ///
    /// The block at `from` is readable, that at `to` is writable, and they are disjoint. They need
    /// not be aligned.
    #[inline(always)]
    unsafe fn transpose8(self, from: Strided<*const Self::Scalar>, to: Strided<*mut Self::Scalar>) {
        let ((from, from_stride), (to, to_stride)) = (from, to);
        for i in 0..8 {
            for j in 0..8 {
                // SAFETY: both elements are in their blocks.
                unsafe {
                    let element = from.add(j * from_stride + i).read_unaligned();
                    to.add(i * to_stride + j).write_unaligned(element);
                }
            }
        }
    }

    /// Loads `len` lanes, by the quicker way if that is all of them.
    ///
    /// # Safety
    ///
    /// As for [`Vectors::load_first`].
    #[inline(always)]
    unsafe fn load_up_to(
        self,
        from: *const Self::Scalar,
        len: usize,
        rest: Self::Scalar,
    ) -> Self::Vector {
        // SAFETY: either way `len` elements are read.
        unsafe {
            if len == Self::LANES { self.load(from) } else { self.load_first(from, len, rest) }
        }
    }

    /// Stores `len` lanes, by the quicker way if that is all of them.
    ///
    /// # Safety
    ///
    /// As for [`Vectors::store_first`].
    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut Self::Scalar, len: usize, x: Self::Vector) {
        // SAFETY: either way `len` elements are written.
        unsafe { if len == Self::LANES { self.store(to, x) } else { self.store_first(to, len, x) } }
    }
}

/// Vectors of `f32` or of `f64`.
pub(crate) trait Floats: Vectors<Scalar: Real> {
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sqrt(self, x: Self::Vector) -> Self::Vector;
    /// The larger of each pair, and NaN where `b` is NaN. Where `a` is, it may be either.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn abs(self, x: Self::Vector) -> Self::Vector;
    /// Exchanges lanes 0 and 1, 2 and 3, and so on: the parts of complex numbers.
    fn swap_pairs(self, x: Self::Vector) -> Self::Vector;

    /// A vector with `even` in lanes 0, 2 and so on, and `odd` in the others.
    #[inline(always)]
    fn alternate(self, even: Self::Scalar, odd: Self::Scalar) -> Self::Vector {
        // SAFETY: no vector has more than 16 lanes.
        unsafe { self.load([[even, odd]; 8].as_ptr().cast()) }
    }

    /// The largest lane. With a NaN among them, it may be any lane.
    #[inline(always)]
    fn max_of_lanes(self, x: Self::Vector) -> Self::Scalar {
        let mut lanes = self.lanes(x);
        let mut half = Self::LANES / 2;
        while half > 0 {
            for lane in 0..half {
                let (a, b) = (lanes[lane], lanes[lane + half]);
                lanes[lane] = if a > b { a } else { b };
            }
            half /= 2;
        }
        lanes[0]
    }
}

/// An instruction set: its `f32` vectors, and the way to its others.
pub(crate) trait Simd: Floats<Scalar = f32> {
    type Doubles: Floats<Scalar = f64>;
    /// Vectors of `i32` whose arithmetic wraps. [`Vectors::accumulate`] takes each lane of a factor
    /// for two `i16`, and adds both products.
    type Integers: Vectors<Scalar = i32>;

    /// Whether an extension of this set multiplies pairs of `bf16`.
    #[cfg(target_arch = "x86_64")]
    const MAY_HAVE_PAIRS: bool = false;

    fn doubles(self) -> Self::Doubles;
    fn integers(self) -> Self::Integers;

    /// `yes` where `x < limit`, and `no` elsewhere, NaN included.
    fn if_below(
        self,
        x: Self::Vector,
        limit: f32,
        yes: Self::Vector,
        no: Self::Vector,
    ) -> Self::Vector;
    /// Shifts each lane's bits left by 23, which makes its lowest bits the exponent.
    fn shift_into_exponent(self, x: Self::Vector) -> Self::Vector;

    /// Loads the bits of `f16` values.
    ///
    /// # Safety
    ///
    /// As for [`Vectors::load`].
    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> Self::Vector {
        // SAFETY: the same contract.
        unsafe { load_with(self, from, half::from_f16) }
    }

    /// Loads the bits of `bf16` values.
    ///
    /// # Safety
    ///
    /// As for [`Vectors::load`].
    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u16) -> Self::Vector {
        // SAFETY: the same contract.
        unsafe { load_with(self, from, half::from_bf16) }
    }

    /// Stores the bits of the nearest `f16` values.
    ///
    /// # Safety
    ///
    /// As for [`Vectors::store`].
    #[inline(always)]
    unsafe fn store_f16(self, to: *mut u16, x: Self::Vector) {
        for (lane, &value) in self.lanes(x).iter().enumerate().take(Self::LANES) {
            // SAFETY: one of `LANES` elements.
            unsafe { *to.add(lane) = half::to_f16(value) };
        }
    }
}

/// # Safety
///
/// As for [`Vectors::load`].
#[inline(always)]
unsafe fn load_with<S: Simd>(simd: S, from: *const u16, widen: impl Fn(u16) -> f32) -> S::Vector {
    let mut lanes = [0.0; 16];
    // SAFETY: `LANES` elements, on both sides.
    unsafe {
        for (lane, value) in lanes.iter_mut().enumerate().take(S::LANES) {
            *value = widen(*from.add(lane));
        }
        simd.load(lanes.as_ptr())
    }
}
