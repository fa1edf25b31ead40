//! Arithmetic on any integer or float type, for counters, predicates and scalars.

mod host;

use se_core::kernel::Image;
use se_core::plugin::operand;
use se_core::{Args, Capability, DType, Error, KernelSpec, LaunchConfig, Result};

use crate::{Access, Action, Kind, Operand, Region, Setup};

const THREADS: usize = 256;
/// The elements that are worth a block of their own on the host.
const HOST_BLOCK: usize = 16 << 10;
/// The types, in the order of their codes in `arithmetic.cu`.
const TYPES: [DType; 12] = {
    use DType::{BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64]
};
/// The operations likewise. A conversion's code follows theirs.
const OPS: [ArithmeticOp; 16] = {
    use ArithmeticOp::*;
    [
        Add,
        Subtract,
        Multiply,
        Divide,
        Remainder,
        Minimum,
        Maximum,
        Equal,
        NotEqual,
        Less,
        LessEqual,
        Greater,
        GreaterEqual,
        And,
        Or,
        Not,
    ]
};

/// `result = op(a, b)` for each element of the result. An input has as many elements as that, or
/// one that stands for all. It needs no library and no trust, so a program can count and test with
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arithmetic {
    /// The function.
    pub op: ArithmeticOp,
    /// The type of the inputs: any but a complex one.
    pub dtype: DType,
    /// The first input.
    pub a: Region,
    /// The second, unless the function takes one.
    pub b: Option<Region>,
    /// What is written, whole. It may be an input that has as many elements.
    pub result: Region,
}

/// The function of an [`Arithmetic`]. Integers wrap. A test gives a byte of 1 or 0, and takes any
/// number but 0 as true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArithmeticOp {
    /// `a + b`.
    Add,
    /// `a − b`.
    Subtract,
    /// `a · b`.
    Multiply,
    /// `a / b`. For integers it rounds towards 0, and is 0 if `b` is.
    Divide,
    /// What that division leaves, with the sign of `a`. For integers it is `a` if `b` is 0.
    Remainder,
    /// The smaller, or NaN if either is.
    Minimum,
    /// The larger, or NaN if either is.
    Maximum,
    /// Tests `a = b`.
    Equal,
    /// Tests `a ≠ b`, the only comparison that holds for NaN.
    NotEqual,
    /// Tests `a < b`.
    Less,
    /// Tests `a ≤ b`.
    LessEqual,
    /// Tests `a > b`.
    Greater,
    /// Tests `a ≥ b`.
    GreaterEqual,
    /// Tests that both are true.
    And,
    /// Tests that either is true.
    Or,
    /// Tests that `a` is not true.
    Not,
    /// `a` in another type. To an integer, an integer wraps, and a float is cut towards 0 and
    /// clamped, with 0 for NaN. To a float it is rounded, by way of `f64`, and `f32` for a half type.
    Convert(DType),
}

impl ArithmeticOp {
    /// The type of the result, for inputs of `dtype`.
    pub fn result_dtype(self, dtype: DType) -> DType {
        use ArithmeticOp::*;
        match self {
            Add | Subtract | Multiply | Divide | Remainder | Minimum | Maximum => dtype,
            Convert(to) => to,
            _ => DType::U8,
        }
    }

    /// Whether it takes only `a`.
    pub fn is_unary(self) -> bool {
        matches!(self, Self::Not | Self::Convert(_))
    }
}

impl Arithmetic {
    /// A function of two inputs.
    pub fn new(op: ArithmeticOp, dtype: DType, a: Region, b: Region, result: Region) -> Self {
        Self { op, dtype, a, b: Some(b), result }
    }

    /// A function of one.
    pub fn unary(op: ArithmeticOp, dtype: DType, a: Region, result: Region) -> Self {
        Self { op, dtype, a, b: None, result }
    }

    /// The number of elements, the codes of the function and the two types, and the steps of the
    /// two inputs.
    fn job(&self) -> Result<[u64; 6]> {
        let Self { op, dtype, a, b, result } = *self;
        if op.is_unary() == b.is_some() {
            let takes = if b.is_some() { "takes no" } else { "needs a" };
            return Err(Error::invalid(format!("{op:?} {takes} b")));
        }
        let code = |dtype| {
            let complex = || Error::invalid(format!("it takes integers and floats, not {dtype}"));
            TYPES.iter().position(|&known| known == dtype).ok_or_else(complex)
        };
        let (from, to) = (code(dtype)?, code(op.result_dtype(dtype))?);
        let len = result.count("the result", TYPES[to])?;
        let step = |name, input: Region| match input.count(name, dtype)? {
            count if count == len => Ok(1),
            1 => Ok(0),
            count => Err(Error::invalid(format!(
                "{name} has {count} elements of {dtype}, but must have 1 or the result's {len}"
            ))),
        };
        let op = OPS.iter().position(|&known| known == op).unwrap_or(OPS.len());
        Ok([len, op, from, to, step("a", a)?, step("b", b.unwrap_or(a))?].map(|it| it as u64))
    }
}

impl Kind for Arithmetic {
    fn name(&self) -> &str {
        "arithmetic"
    }

    fn operands(&self) -> Result<Vec<Operand>> {
        let [len, _, _, to, a_step, b_step] = self.job()?.map(|it| it as usize);
        let input = |name, region, step| match step {
            0 => Operand::new(name, region, Access::Read).holding(self.dtype, 1),
            _ => Operand::new(name, region, Access::Read).holding(self.dtype, len).in_place(),
        };
        let result = Operand::new("the result", self.result, Access::Overwrite);
        let mut operands = vec![result.holding(TYPES[to], len).in_place()];
        operands.push(input("a", self.a, a_step));
        operands.extend(self.b.map(|b| input("b", b, b_step)));
        Ok(operands)
    }

    fn details(&self) -> String {
        match self.op {
            ArithmeticOp::Convert(to) => format!("{} to {to}", self.dtype),
            op => format!("{op:?} of {}", self.dtype),
        }
    }

    fn initialize(&self, setup: &mut Setup<'_>) -> Result<Action> {
        let has_f64 = self.dtype == DType::F64 || self.op == ArithmeticOp::Convert(DType::F64);
        if has_f64 && !setup.executor().has(Capability::F64) {
            return Err(Error::unsupported("the device has no f64"));
        }
        let kernel = setup.shared("arithmetic", |setup| {
            let source = Image::source(include_str!("arithmetic.cu")).with_name("arithmetic.cu");
            let spec = KernelSpec::rust("arithmetic", host::arithmetic).with_image(source);
            setup.executor().load_kernel(&spec)
        })?;
        let (job, b) = (self.job()?, 1 + usize::from(self.b.is_some()));
        let (len, is_host) = (job[0] as usize, setup.executor().has(Capability::RustKernels));
        let blocks = len.div_ceil(if is_host { HOST_BLOCK } else { THREADS }).min(65_535);
        let config = LaunchConfig::new(blocks as u32, len.clamp(1, THREADS) as u32);
        Ok(Action::new(move |stream, views| {
            // A kind that wraps this one may have declared other operands.
            let [_, _, from, to, a_step, b_step] = job.map(|it| it as usize);
            let result = operand::output(stream, "the result", views.output(0)?, TYPES[to], len)?;
            let input = |name, index, step| {
                let len = if step == 0 { 1 } else { len };
                let input = operand::input(stream, name, views.input(index)?, TYPES[from], len)?;
                match step {
                    0 => operand::check_disjoint("result", &result, &[(name, Some(input))]),
                    _ => operand::check_same_or_disjoint("result", &result, (name, input)),
                }
                .map(|()| input)
            };
            let mut args = Args::new();
            args.value(job).read(input("a", 1, a_step)?).read(input("b", b, b_step)?).write(result);
            // SAFETY: the operands are checked and aligned for the job. One thread reads each
            // element of an input that is also the result, before it writes that.
            unsafe { stream.launch(&kernel, config, &args) }
        }))
    }
}
