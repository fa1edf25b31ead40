//! Safe traits, implemented so as to mislead the code that calls them.

use std::cell::Cell;
use std::ops::{Bound, RangeBounds};

use stream_executor::Pitch;
use stream_executor::prelude::*;
use stream_executor::thunk::{Access, Action, Kind, Operand, Region, Setup};

use crate::{host, refused};

/// Fits the first time that it is asked, and never again.
struct Growing(Cell<bool>);

impl RangeBounds<usize> for Growing {
    fn start_bound(&self) -> Bound<&usize> {
        Bound::Unbounded
    }

    fn end_bound(&self) -> Bound<&usize> {
        Bound::Excluded(if self.0.replace(true) { &1000 } else { &2 })
    }
}

#[test]
fn a_range_is_what_it_was_when_it_was_checked() -> Result<()> {
    let x = host()?.stream()?.alloc::<u8>(4)?.into_shared();
    assert_eq!(x.slice(Growing(false.into()))?.len(), 2);
    assert_eq!(x.view(Growing(false.into()))?.len(), 2);
    Ok(())
}

#[test]
fn sizes_that_wrap_around_to_small_ones_are_refused() -> Result<()> {
    let stream = host()?.stream()?;
    let (x, mut y) = (stream.alloc::<f32>(4)?, stream.alloc::<f32>(4)?);
    let half = usize::MAX / 2 + 1;
    refused(x.slice(..=usize::MAX), "not within");
    refused(stream.copy_2d(&x, &mut y, Pitch::new(3, 1).with_src_pitch(half)), "the source has 4");
    refused(stream.executor().record(|it| it.parameter::<u32>(half).map(drop)), "more than any");
    for (stride, words) in [(half, "too large to index"), (half / 4, "has 4 elements")] {
        let gemm = Gemm::new(3, 1, 1).with_a(MatrixLayout::strided(3, 1, stride, 1));
        refused(stream.gemm(&gemm, &x, &x, &mut y), words);
    }
    Ok(())
}

/// Does what a built-in kind does, on operands that it was not checked for.
#[derive(Debug)]
struct Wrapped(kinds::Arithmetic, [Region; 3]);

impl Kind for Wrapped {
    fn name(&self) -> &str {
        "wrapped"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        let accesses = [Access::Update, Access::Read, Access::Read];
        let operand = |(&region, access)| Operand::new("any", region, access).overlapping();
        Ok(self.1.iter().zip(accesses).map(operand).collect())
    }

    fn initialize(&self, setup: &mut Setup<'_>) -> Result<Action> {
        self.0.initialize(setup)
    }
}

#[test]
fn a_kind_that_wraps_another_cannot_give_it_other_operands() -> Result<()> {
    let initialize = |ranges: [std::ops::Range<usize>; 3]| {
        let mut program = ProgramBuilder::new();
        let x = program.state("x", DType::F32, &[16]);
        let part = |number: usize| x.bytes(16 * number..16 * number + 16);
        let add = kinds::ArithmeticOp::Add;
        let sum = kinds::Arithmetic::new(add, DType::F32, part(1)?, part(2)?, part(0)?);
        program.push(Wrapped(sum, ranges.map(|range| x.bytes(range).unwrap())));
        program.build()?.initialize(&host()?)
    };
    initialize([0..16, 16..32, 32..48])?;
    refused(initialize([0..4, 16..32, 32..48]), "the result has 1 elements");
    refused(initialize([0..16, 16..32, 60..64]), "b has 1 elements");
    refused(initialize([0..16, 17..33, 32..48]), "not aligned");
    refused(initialize([0..16, 4..20, 32..48]), "overlaps a");
    Ok(())
}
