//! What the kinds that are one [`Operation`] have in common.

use se_core::{Error, Result};
use se_dnn::{Operation, Port, TensorLayout};

use crate::tensor::Form;
use crate::{Access, Action, Operand, Region};

/// An operation, and a region or none for each of its ports.
pub(super) struct Call<'a> {
    pub(super) operation: Operation,
    pub(super) inputs: &'a [Option<Region>],
    pub(super) outputs: &'a [Option<Region>],
}

/// Implements `Kind` for a type, given its name and its [`Call`].
macro_rules! operation_kind {
    ($kind:ident, $name:literal, |$it:ident| $call:expr) => {
        impl $kind {
            fn with_call<T>(&self, visit: impl FnOnce(&Call<'_>) -> T) -> T {
                let $it = self;
                visit(&$call)
            }
        }

        impl $crate::Kind for $kind {
            fn name(&self) -> &str {
                $name
            }

            fn operands(&self) -> se_core::Result<Vec<$crate::Operand>> {
                self.with_call(|call| call.operands())
            }

            fn details(&self) -> String {
                self.with_call(|call| call.details())
            }

            fn initialize(&self, _: &mut $crate::Setup<'_>) -> se_core::Result<$crate::Action> {
                Ok(self.with_call(|call| call.action()))
            }
        }
    };
}
pub(super) use operation_kind;

impl Call<'_> {
    /// Those that are given, inputs first.
    pub(super) fn operands(&self) -> Result<Vec<Operand>> {
        if let Operation::Attention(attention, _) = self.operation {
            described("a mask", self.inputs[3], attention.mask().is_some())?;
        }
        let (ports, mut operands) = (self.operation.ports()?, Vec::new());
        let mut add = |port: &Port, region: Option<Region>, access, is_in_place| {
            let Some(region) = region else {
                let missing = || Error::invalid(format!("it needs {}", port.name()));
                return (port.extent() == 0).then_some(()).ok_or_else(missing);
            };
            let operand =
                Operand::new(port.name(), region, access).holding(port.dtype(), port.extent());
            operands.push(if is_in_place { operand.in_place() } else { operand });
            Ok(())
        };
        for (index, (port, &region)) in ports.inputs().iter().zip(self.inputs).enumerate() {
            let is_replaced = ports.outputs().iter().any(|output| output.may_replace(index));
            add(port, region, Access::Read, is_replaced)?;
        }
        for (port, &region) in ports.outputs().iter().zip(self.outputs) {
            let access = if port.has_no_gap() { Access::Overwrite } else { Access::Update };
            add(port, region, access, (0..self.inputs.len()).any(|at| port.may_replace(at)))?;
        }
        Ok(operands)
    }

    /// The executor keeps the plan, which is made when the program is first recorded.
    pub(super) fn action(&self) -> Action {
        let (operation, mut next) = (self.operation, 0..);
        let mut number = |regions: &[Option<Region>]| -> Vec<_> {
            regions.iter().map(|region| region.and_then(|_| next.next())).collect()
        };
        let (reads, writes) = (number(self.inputs), number(self.outputs));
        Action::new(move |stream, views| {
            let (mut inputs, mut outputs) = ([None; 5], [const { None }; 3]);
            for (input, index) in inputs.iter_mut().zip(&reads) {
                *input = index.map(|index| views.input(index)).transpose()?;
            }
            for (output, index) in outputs.iter_mut().zip(&writes) {
                *output = index.map(|index| views.output(index)).transpose()?;
            }
            operation.enqueue(stream, inputs, outputs)
        })
    }

    pub(super) fn details(&self) -> String {
        use Operation as Op;
        match self.operation {
            Op::Pooling(it) | Op::PoolingBackward(it) => {
                format!("{:?} {:?} of {}", it.mode(), it.window(), form(&it.input()))
            }
            Op::BatchNormInference(it) | Op::BatchNormTraining(it) | Op::BatchNormBackward(it) => {
                form(&it.layout())
            }
            Op::LayerNorm(it, _) | Op::LayerNormBackward(it, _) => form(&it.layout()),
            Op::Softmax(it) | Op::SoftmaxBackward(it) => {
                format!("{}{}", if it.is_log() { "log, " } else { "" }, form(&it.layout()))
            }
            Op::Activation(mode, layout) | Op::ActivationBackward(mode, layout) => {
                format!("{mode:?} of {}", form(&layout))
            }
            Op::AddBias(layout) | Op::BiasBackward(layout) => form(&layout),
            Op::Elementwise(it) | Op::ElementwiseBackward(it, _) => {
                let [a, b] = it.inputs().each_ref().map(form);
                format!("{:?} of {a} and {b}", it.op())
            }
            Op::Transform(it) | Op::Sum(it) => {
                format!("{} to {}", form(&it.input()), form(&it.output()))
            }
            Op::Attention(it, _) => {
                let [q, k, ..] = it.layouts().each_ref().map(form);
                format!("{q} over {k}{}", if it.shape().causal { ", causal" } else { "" })
            }
            Op::Convolution(it) => {
                format!("{:?} of {} with {}", it.direction(), form(&it.input()), form(&it.filter()))
            }
            _ => String::new(),
        }
    }
}

fn form(layout: &TensorLayout) -> String {
    Form(layout.dtype(), layout.sizes()).to_string()
}

/// Refuses an operand that the descriptor knows nothing of.
pub(super) fn described(what: &str, region: Option<Region>, is_described: bool) -> Result<()> {
    if region.is_some() && !is_described {
        return Err(Error::invalid(format!("{what} is given, but the descriptor has none")));
    }
    Ok(())
}
