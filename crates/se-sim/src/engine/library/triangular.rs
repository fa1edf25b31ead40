//! The checks of triangular solves and of Cholesky's factorization.

use se_sim_math::{Triangle, Type, triangular};

use super::call::Call;
use super::operand::{Operand, Operation};
use super::sizes;
use crate::refusal::Outcome;

/// Which system `trsm` solves.
#[derive(Clone, Copy)]
pub(crate) struct System {
    pub(crate) is_left: bool,
    /// As `A` is stored.
    pub(crate) triangle: Triangle,
    pub(crate) is_unit: bool,
}

impl Call {
    /// The extents are those of `B`, and the size of the batch.
    ///
    /// # Safety
    /// As for `scalar`.
    pub(crate) unsafe fn trsm(
        mut self,
        System { is_left, mut triangle, is_unit }: System,
        extents: [i32; 3],
        alpha: usize,
        [a, b]: [Operand; 2],
    ) -> Outcome {
        let [m, n, count] = sizes(extents)?;
        let order = if is_left { m } else { n };
        self.check_leading("A", a, [order; 2])?;
        self.check_leading("B", b, [m, n])?;
        if m == 0 || n == 0 || count == 0 {
            return self.reserve(0);
        }
        // SAFETY: the caller vouches for it.
        let alpha = unsafe { self.scalar(alpha, b.element) }?;
        // rocBLAS zeroes B before it looks whether the call only asks for its workspace.
        if !alpha.is_known_zero() {
            self.reserve((m * n).saturating_mul(count).saturating_mul(b.element.size()))?;
        }
        // A system on the right is the transpose of one on the left.
        if (a.operation == Operation::None) != is_left {
            triangle = triangle.transposed();
        }
        let a = self.matrices(
            "A",
            a,
            ([order; 2], if alpha.is_known_zero() { 0 } else { count }),
            false,
        )?;
        let b = self.matrices("B", b, ([m, n], count), true)?;
        // SAFETY: the operation holds the scalar, and each matrix that is used.
        self.submit(move || unsafe {
            for at in 0..count {
                let (a, b) = (a.get(at)?, b.get(at)?);
                let [a, b] = [a.0, b.0].map(|side| if is_left { side } else { side.transposed() });
                triangular::solve(a, triangle, is_unit, alpha.get(), b);
            }
            Ok(())
        })
    }

    /// The extents are the order and the size of the batch. cuSOLVER documents that its form for
    /// lists uses the other triangle as a workspace.
    pub(crate) fn potrf(
        mut self,
        triangle: Triangle,
        extents: [i32; 2],
        a: Operand,
        info: usize,
    ) -> Outcome {
        let [n, count] = sizes(extents)?;
        self.check_leading("A", a, [n; 2])?;
        self.reserve((n * count).saturating_mul(64 * a.element.size()))?;
        let spoils = a.stride.is_none();
        let a = self.matrices("A", a, ([n; 2], count), true)?;
        let info = self.vector("info", (info, Type::I32), (count, 1), true)?;
        // SAFETY: the operation holds each matrix and its status.
        self.submit(move || unsafe {
            for at in 0..count {
                let (a, _held) = a.get(at)?;
                info.set(at, 0, (triangular::factor(a, triangle) as f64).into());
                if spoils {
                    triangular::spoil_outside(a, triangle);
                }
            }
            Ok(())
        })
    }
}
