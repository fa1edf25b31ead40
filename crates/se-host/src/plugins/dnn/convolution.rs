//! Convolutions on the host.

use std::sync::Arc;

use se_core::backend::{Operation, RawArgs};
use se_core::{Args, Buffer, DType, Error, Result, Slice, Stream};
use se_cpu::conv::{self, Element, Fusion, Plan};
use se_dnn::plugin::{ConvolutionProblem, Operands, Planned};
use se_dnn::{ActivationMode, ConvolutionAlgorithm, ConvolutionDirection, TensorLayout};

use crate::plugins::{pointer, routine};

pub(super) fn algorithms(problem: &ConvolutionProblem) -> Result<Vec<ConvolutionAlgorithm>> {
    let describe = |plan: &Plan| {
        ConvolutionAlgorithm::new(plan.algorithm().name())
            .with_workspace_bytes(plan.workspace_bytes())
    };
    Ok(plans(problem)?.iter().map(describe).collect())
}

pub(super) fn plan(problem: &ConvolutionProblem, algorithm: &str) -> Result<Box<dyn Planned>> {
    let plan = (plans(problem)?.into_iter().find(|plan| plan.algorithm().name() == algorithm))
        .ok_or_else(|| Error::unsupported(format!("{algorithm:?} does not take this shape")))?;
    let (problem, captured) = (*problem, plan.clone());
    let run = move |args: &mut RawArgs<'_>| {
        let operands = take_operands(&problem, args)?;
        // SAFETY: the operands are checked against the problem, and the workspace is as asked for.
        unsafe { captured.run(&operands) };
        Ok(())
    };
    // SAFETY: it touches only its operands.
    Ok(Box::new(HostConvolution { plan, operation: unsafe { routine("convolution", run) } }))
}

fn plans(problem: &ConvolutionProblem) -> Result<Vec<Plan>> {
    let direction = match problem.direction {
        ConvolutionDirection::Forward => conv::Direction::Forward,
        ConvolutionDirection::BackwardData => conv::Direction::BackwardData,
        ConvolutionDirection::BackwardFilter => conv::Direction::BackwardFilter,
    };
    if !matches!(problem.activation, ActivationMode::Identity | ActivationMode::Relu) {
        return Err(Error::unsupported("it fuses no activation but ReLU"));
    } else if direction == conv::Direction::BackwardFilter && problem.is_fused() {
        return Err(Error::unsupported("it fuses nothing into the filter's gradient"));
    }
    let element = match problem.dtype {
        DType::F16 => Element::F16,
        DType::BF16 => Element::BF16,
        DType::F32 => Element::F32,
        DType::F64 => Element::F64,
        other => return Err(Error::unsupported(format!("it does not convolve {other}"))),
    };
    let strides = |layout: &TensorLayout| std::array::from_fn(|axis| layout.strides()[axis]);
    let convolution = conv::Convolution {
        direction,
        element,
        batch: problem.batch,
        groups: problem.groups,
        in_channels: problem.group_channels,
        out_channels: problem.group_filters,
        axes: problem.axes.map(|axis| conv::Axis {
            input: axis.input,
            output: axis.output,
            window: axis.window,
            stride: axis.stride,
            dilation: axis.dilation,
            padding: axis.padding_before,
        }),
        flipped: problem.flipped,
        x: strides(&problem.x),
        w: strides(&problem.w),
        y: strides(&problem.y),
    };
    Ok(Plan::all(&convolution, problem.constant_filter))
}

fn take_operands(problem: &ConvolutionProblem, args: &mut RawArgs<'_>) -> Result<conv::Operands> {
    let (first, second) = (pointer(args)?, pointer(args)?);
    let fusion = Fusion {
        side: pointer(args)?,
        bias: pointer(args)?,
        scale: problem.scale,
        side_scale: problem.side_scale.unwrap_or(0.0),
        relu: problem.activation == ActivationMode::Relu,
    };
    let (result, workspace) = (pointer(args)?, pointer(args)?);
    let [x, w, y] = match problem.direction {
        ConvolutionDirection::Forward => [first, second, result],
        ConvolutionDirection::BackwardData => [result, second, first],
        ConvolutionDirection::BackwardFilter => [first, result, second],
    };
    Ok(conv::Operands { x, w, y, workspace, fusion })
}

struct HostConvolution {
    plan: Plan,
    operation: Arc<dyn Operation>,
}

// SAFETY: the routines touch only the elements that the checked problem names, and the workspace.
unsafe impl Planned for HostConvolution {
    fn algorithm(&self) -> &'static str {
        self.plan.algorithm().name()
    }

    fn workspace_bytes(&self) -> usize {
        self.plan.workspace_bytes()
    }

    unsafe fn run(&self, stream: &Stream, operands: Operands<'_>) -> Result<()> {
        let mut args = Args::new();
        // SAFETY: the routine was made for these operands, and writes its result whole.
        unsafe {
            operands.declare(&mut args);
            stream.call(&self.operation, &args)
        }
    }

    unsafe fn pack_filter(
        &self,
        stream: &Stream,
        filter: Slice<'_, u8>,
    ) -> Result<Option<Buffer<u8>>> {
        let (plan, mut packed) = (self.plan.clone(), stream.alloc::<u8>(self.plan.packed_bytes())?);
        // SAFETY: the filter spans its layout, and the new buffer has the size that the plan asks.
        unsafe {
            let operation = routine("pack_filter", move |args| {
                plan.pack(pointer(args)?, pointer(args)?);
                Ok(())
            });
            stream.call(&operation, Args::new().read(filter).write(&mut packed))?;
        }
        Ok(Some(packed))
    }
}
