//! Data-parallel training of a small convolutional network, as one program on every replica.

#![forbid(unsafe_code)]

mod data;
mod digits;
mod mnist;
mod network;
mod program;
mod weights;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use stream_executor::thunk::{DeviceAssignment, Feed, Replicas, RunOptions, Tensor};
use stream_executor::{Args, Executor};

pub use data::Dataset;
pub use weights::{Shape, Weights};

/// The steps by which the batches run ahead of the losses.
const AHEAD: u64 = 8;
/// The running statistics are the mean of all batches so far, until a new one's share falls to this.
const LEAST_SHARE: f32 = 0.1;
/// The held-out images that go through the network together.
const HELD_OUT_BATCH: usize = 100;
const DIVERGED: &str = "training has diverged; try a smaller --learning-rate";

/// How to train.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The number of updates.
    pub steps: u64,
    /// The images that each replica takes in a step.
    pub batch: usize,
    /// The size of an update, which is by gradient descent with a momentum of 0.9.
    pub learning_rate: f64,
    /// The seed that each epoch is shuffled by. With none, the images keep their order.
    pub shuffle: Option<u64>,
}

/// What training gave.
#[derive(Clone, Debug)]
pub struct Trained {
    /// The weights, which all replicas have to the last bit.
    pub weights: Weights,
    /// For each step, the mean over the images of all replicas.
    pub losses: Vec<f32>,
    /// The mean time of the steps after the first, if there were any.
    pub seconds_per_step: Option<f64>,
}

/// Fails, saying what to install, unless the device can run the network.
pub fn check_device(executor: &Executor) -> stream_executor::Result<()> {
    let smallest = Weights::random(Shape { height: 4, width: 4, classes: 2 }, 0);
    program::inference(&smallest.layout, 1)?.initialize(executor).map(drop)
}

/// Trains from `start` on this process's replicas. `report` gets each loss as it comes.
pub fn train(
    assignment: &DeviceAssignment,
    dataset: &Dataset,
    start: &Weights,
    settings: &Settings,
    report: impl FnMut(f32),
) -> Result<Trained> {
    let (layout, count) = (&start.layout, assignment.replicas());
    ensure!(layout.shape == dataset.shape, "the weights are for another task");
    let replicas = Replicas::new(&program::training(layout, settings, count)?, assignment)?;
    let (mut buffers, mut feeds) = (Vec::new(), Vec::new());
    for (replica, device) in assignment.local() {
        let stream = device.stream()?;
        buffers.push([stream.upload(&start.values)?, stream.alloc::<f32>(count * layout.len)?]);
        let [batches, losses] = [(); 2].map(|()| Feed::new(AHEAD as usize + 1));
        feeds.push(Feeds { replica, batches, losses });
    }

    let mut arguments = Vec::new();
    for [weights, everyones] in &mut buffers {
        let mut args = Args::new();
        args.write(weights).write(everyones);
        arguments.push(args);
    }
    let options: Vec<_> = (feeds.iter())
        .map(|own| RunOptions::new().with_infeed(&own.batches).with_outfeed(&own.losses))
        .collect();
    let (ran, served) = std::thread::scope(|scope| {
        let run = scope.spawn(|| {
            let _closing = Closing(&feeds);
            replicas.run_with(&arguments, &options)
        });
        let served = serve(&feeds, count, dataset, settings, report);
        (run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), served)
    });
    let (losses, seconds_per_step) = served?;
    ran?;
    drop(arguments);

    let mut values = Vec::new();
    for ([_, everyones], (_, device)) in buffers.iter().zip(assignment.local()) {
        values = device.stream()?.download(everyones)?;
        let mut each = values.chunks(layout.len).map(bytemuck::cast_slice::<f32, u32>);
        let differs =
            each.position(|own| own != bytemuck::cast_slice::<f32, u32>(&values[..layout.len]));
        ensure!(differs.is_none(), "replica {} ended with other weights", differs.unwrap_or(0));
    }
    values.truncate(layout.len);
    ensure!(values.iter().all(|value| value.is_finite()), "a weight is not finite: {DIVERGED}");
    Ok(Trained { weights: Weights { layout: layout.clone(), values }, losses, seconds_per_step })
}

struct Feeds {
    replica: usize,
    batches: Feed,
    losses: Feed,
}

/// Whichever of the run and its server ends first, the other does not wait for it.
struct Closing<'a>(&'a [Feeds]);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.iter().flat_map(|own| [&own.batches, &own.losses]).for_each(Feed::close);
    }
}

/// Gives the losses and the time of a step. It ends early if the run does, whose error tells why.
fn serve(
    feeds: &[Feeds],
    replicas: usize,
    dataset: &Dataset,
    settings: &Settings,
    mut report: impl FnMut(f32),
) -> Result<(Vec<f32>, Option<f64>)> {
    let (_closing, Dataset { shape, training, .. }) = (Closing(feeds), dataset);
    let mut order = data::order(training.len(), settings.shuffle);
    let (mut losses, mut fed, mut first) = (Vec::new(), 0, None);
    for step in 1..=settings.steps {
        while fed < settings.steps.min(step.saturating_add(AHEAD)) {
            fed += 1;
            let chosen: Vec<_> = order.by_ref().take(replicas * settings.batch).collect();
            let share = Tensor::new(&[], &[LEAST_SHARE.max(1.0 / fed as f32)])?;
            for Feeds { replica, batches, .. } in feeds {
                let own = &chosen[replica * settings.batch..][..settings.batch];
                let (images, targets) =
                    (training.images(*shape, own)?, training.targets(*shape, own)?);
                if batches.push(vec![images, targets, share.clone()]).is_err() {
                    return Ok((losses, None));
                }
            }
        }
        let mut loss = f32::NAN;
        for own in feeds {
            let Some(item) = own.losses.pop()? else { return Ok((losses, None)) };
            loss = item[0].to_vec()?[0];
        }
        ensure!(loss.is_finite(), "the loss of step {step} is {loss}: {DIVERGED}");
        first.get_or_insert_with(Instant::now);
        losses.push(loss);
        report(loss);
    }
    let later = first.filter(|_| losses.len() > 1).map(|first| first.elapsed().as_secs_f64());
    let seconds_per_step = later.map(|seconds| seconds / (losses.len() - 1) as f64);
    Ok((losses, seconds_per_step))
}

/// The share of the held-out images whose class the network gets right.
pub fn accuracy(executor: &Executor, dataset: &Dataset, weights: &Weights) -> Result<f64> {
    let (Dataset { shape, held_out, .. }, stream) = (dataset, executor.stream()?);
    ensure!(weights.layout.shape == *shape, "the weights are for another task");
    let batch = HELD_OUT_BATCH.min(held_out.len());
    let executable = program::inference(&weights.layout, batch)?.initialize(executor)?;
    let (values, mut logits) =
        (stream.upload(&weights.values)?, stream.alloc::<f32>(batch * shape.classes)?);
    let mut right = 0;
    for (labels, start) in held_out.labels.chunks(batch).zip((0..).step_by(batch)) {
        // The last batch is filled up from the first.
        let chosen: Vec<_> = (start..start + batch).map(|index| index % held_out.len()).collect();
        let images = stream.upload(held_out.images(*shape, &chosen)?.bytes())?;
        executable.run(&stream, Args::new().read(&values).read(&images).write(&mut logits))?;
        for (row, &label) in stream.download(&logits)?.chunks(shape.classes).zip(labels) {
            let best = (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
            right += usize::from(best.context("there is no class")? == usize::from(label));
        }
    }
    Ok(right as f64 / held_out.len() as f64)
}
