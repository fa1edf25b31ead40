//! Pooling and batch norm, from the kernels in `channels.cu`.

use se_core::{Error, Result};
use se_dnn::plugin::{BatchNormPass, BatchNormProblem, Planned, PoolingProblem};
use se_dnn::{MAX_RANK, PoolingMode};

use super::launches::{Fields, Loader, each, has_channels_inside};
use super::split::Split;
use crate::source::{Source, source};

const SOURCE: Source = source!("channels.cu", "reduce.cuh", "setting.cuh");

impl Loader<'_> {
    pub(super) fn pooling(&self, problem: &PoolingProblem) -> Result<Box<dyn Planned>> {
        use PoolingMode::{Average, AverageWithPadding, Max};
        let PoolingProblem { mode, backward, dtype, axes, x, y, .. } = *problem;
        let Some(code) = [Max, Average, AverageWithPadding].iter().position(|&it| it == mode)
        else {
            return Err(Error::unsupported(format!("it has no {mode:?} pooling")));
        };
        let taps = axes.iter().fold(1usize, |taps, axis| taps.saturating_mul(axis.window));
        if u32::try_from(taps).is_err() {
            return Err(Error::unsupported("it takes windows of fewer than 2^32 elements"));
        }
        let [inputs, outputs] = [x, y].map(|layout| layout.sizes().iter().product());
        let adjacent = if has_channels_inside(&y) { y.sizes()[1] } else { y.sizes()[4] };
        let split = Split::whole(outputs, taps, adjacent);

        let mut shape = Fields::new();
        shape.sizes([code, inputs]);
        for layout in [&x, &y] {
            shape.sizes(layout.sizes()).sizes(layout.strides());
            shape.sizes([has_channels_inside(layout).into()]);
        }
        shape.sizes(axes.map(|axis| axis.window)).sizes(axes.map(|axis| axis.stride));
        shape.sizes(axes.map(|axis| axis.padding_before)).sizes(split.fields());
        let gradient = [("pool_winners", each(outputs)), ("pool_backward", each(inputs))];
        let (steps, winners): (&[_], _) = match (backward, mode) {
            (false, _) => (&[("pool", split.turns())], 0),
            (true, Max) => (&gradient, outputs),
            (true, _) => (&gradient[1..], 0),
        };
        let plan = self.launches("direct", &SOURCE, dtype, shape, steps)?;
        // SAFETY: one thread writes each element and each winner, and windows are clipped to x.
        Ok(unsafe { plan.with_workspace(winners.saturating_mul(size_of::<u32>())).into_plan() })
    }

    pub(super) fn batch_norm(&self, problem: &BatchNormProblem) -> Result<Box<dyn Planned>> {
        let ((channels, stride), count) = (problem.channels, problem.count());
        let inside = problem.others.iter().filter(|other| other.1 < stride);
        let inner: usize = inside.map(|other| other.0).product();
        let split = Split::whole(channels, count, if inner == 1 { channels } else { 1 }).in_parts();

        let mut shape = Fields::new();
        shape.sizes(split.fields()).real(problem.epsilon);
        shape.sizes([stride, inner, problem.others.len()]);
        let other = |axis| problem.others.get(axis).copied().unwrap_or((1, 0));
        let others: [_; MAX_RANK - 1] = std::array::from_fn(other);
        shape.sizes(others.map(|other| other.0)).sizes(others.map(|other| other.1));
        let (turns, all) = (split.turns(), each(channels * count));
        let steps: &[_] = match problem.pass {
            BatchNormPass::Inference => &[("batch_norm_inference", all)],
            BatchNormPass::Training => &[
                ("batch_norm_rough_mean", turns),
                ("batch_norm_deviations", turns),
                ("batch_norm_statistics", each(channels)),
                ("batch_norm_training", all),
            ],
            BatchNormPass::Backward => &[
                ("batch_norm_products", turns),
                ("batch_norm_gradients", each(channels)),
                ("batch_norm_backward", all),
            ],
        };
        let (algorithm, sets) =
            if steps.len() > 1 { ("split-reduction", 3) } else { ("strided", 0) };
        let plan = self.launches(algorithm, &SOURCE, problem.dtype, shape, steps)?;
        // SAFETY: one thread writes each element and each slot, in a step before any that reads it.
        Ok(unsafe {
            plan.with_workspace(split.slots(problem.dtype).saturating_mul(sets)).into_plan()
        })
    }
}
