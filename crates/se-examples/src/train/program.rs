//! The two programs: all of training, and the logits of a batch.

use stream_executor::DType::F32;
use stream_executor::Result;
use stream_executor::collective::Reduction;
use stream_executor::dnn::BinaryOp::{self, Add, Divide, Multiply};
use stream_executor::dnn::{Elementwise, Softmax, TensorLayout, Transform};
use stream_executor::thunk::kinds::{self, FeedTensor};
use stream_executor::thunk::{Program, ProgramBuilder, Region};

use super::Settings;
use super::network::{EPSILON, Network};
use super::weights::Layout;

const MOMENTUM: f64 = 0.9;

/// It takes `images`, `targets` and the share of the batch in the running statistics from each item
/// of its infeed, and gives each step's loss to its outfeed. Its arguments are the weights, and a
/// result with the final weights of every replica.
pub(super) fn training(layout: &Layout, settings: &Settings, replicas: usize) -> Result<Program> {
    let mut program = ProgramBuilder::new();
    let weights = program.state("weights", F32, &[layout.len]);
    let everyones = program.result("weights of each replica", F32, &[replicas, layout.len]);
    let network = Network { layout, batch: settings.batch, weights, findings: None };
    program.repeat(settings.steps, |body| step(body, network, settings, replicas))?;
    program.push(kinds::AllGather::new(F32, weights, everyones));
    program.build()
}

/// Its arguments are the weights, the images and the logits.
pub(super) fn inference(layout: &Layout, batch: usize) -> Result<Program> {
    let (mut program, shape) = (ProgramBuilder::new(), layout.shape);
    let weights = program.parameter("weights", F32, &[layout.len]);
    let images = program.parameter("images", F32, &[batch, shape.height, shape.width]);
    let logits = program.result("logits", F32, &[batch, shape.classes]);
    Network { layout, batch, weights, findings: None }.forward(&mut program, images, logits)?;
    program.build()
}

fn step(
    program: &mut ProgramBuilder,
    network: Network<'_>,
    settings: &Settings,
    replicas: usize,
) -> Result<()> {
    let Network { layout, batch, weights, .. } = network;
    let (shape, mean) = (layout.shape, 1.0 / replicas as f64);
    let item = [&[batch, shape.height, shape.width][..], &[batch, shape.classes], &[]]
        .map(|sizes| FeedTensor::new(program.temporary(F32, sizes), F32, sizes));
    let [images, targets, share] = item.each_ref().map(|tensor| tensor.region);
    program.push_labelled("batch", kinds::Infeed::new(item.into()));

    // All that the replicas exchange is in one array, with the loss last, for one all-reduce.
    let findings = program.temporary(F32, &[layout.len + 1]);
    let network = Network { findings: Some(findings), ..network };
    let (logits, loss) = (like(program, targets), findings.elements(F32, layout.len..)?);
    let layers = network.forward(program, images, logits)?;
    let dlogits = cross_entropy(program, [batch, shape.classes], [logits, targets, loss], mean);
    network.backward(program, &layers, dlogits, findings)?;
    let variances = findings.elements(F32, layout.variances[0].range.start..layout.len)?;
    unbiased_variances(program, &network, variances)?;
    let thunk = kinds::AllReduce::new(Reduction::Sum, F32, findings, findings);
    program.push_labelled("gradients", thunk);

    let split = layout.means[0].range.start;
    let [trained, gradients] = [weights, findings].map(|all| all.elements(F32, ..split));
    let (trained, gradients) = (trained?, gradients?);
    let velocity = like(program, trained);
    program
        .push_labelled("momentum", apply(Add, (MOMENTUM, velocity), (mean, gradients), velocity));
    let rate = settings.learning_rate;
    program.push_labelled("update", apply(Add, (1.0, trained), (-rate, velocity), trained));

    let [running, seen] = [weights, findings].map(|all| all.elements(F32, split..layout.len));
    let (running, seen) = (running?, seen?);
    program.push_labelled("statistics", apply(Add, (mean, seen), (-1.0, running), seen));
    program.push_labelled("statistics", apply(Multiply, (1.0, seen), (1.0, share), seen));
    program.push_labelled("statistics", apply(Add, (1.0, running), (1.0, seen), running));
    program.push_labelled("loss", kinds::Outfeed::new(vec![FeedTensor::new(loss, F32, &[])]));
    Ok(())
}

/// Writes the batch's mean loss times `weight`, and returns the gradient of the mean loss.
fn cross_entropy(
    program: &mut ProgramBuilder,
    [batch, classes]: [usize; 2],
    [logits, targets, loss]: [Region; 3],
    weight: f64,
) -> Region {
    let (softmax, scale) = (Softmax::new(batch, classes).log(), -1.0 / batch as f64);
    let (terms, gradient, all) = (like(program, logits), like(program, logits), vector(logits));
    program.push_labelled("loss", kinds::Softmax::new(softmax, logits, logits));
    program.push_labelled("loss", apply(Multiply, (1.0, logits), (1.0, targets), terms));
    let sum = Transform::new(all, vector(loss)).with_scale(scale * weight);
    program.push_labelled("loss", kinds::Sum::new(sum, terms, loss));
    let scaling = Transform::new(all, all).with_scale(scale);
    program.push_labelled("loss", kinds::Transform::new(scaling, targets, gradient));
    program.push_labelled("loss", kinds::SoftmaxBackward::new(softmax, logits, gradient, gradient));
    gradient
}

/// Turns each `s = 1 / √(variance + ε)` into `n / (n − 1) · variance`, which is what PyTorch keeps.
fn unbiased_variances(
    program: &mut ProgramBuilder,
    network: &Network<'_>,
    s: Region,
) -> Result<()> {
    let (shape, mut factors) = (network.layout.shape, Vec::new());
    for (index, slot) in network.layout.variances.iter().enumerate() {
        let n = (network.batch * (shape.height >> index) * (shape.width >> index)) as f64;
        factors.extend(slot.range.clone().map(|_| (n / (n - 1.0)) as f32));
    }
    let factors = program.literal(&factors)?;
    program.push_labelled("variances", apply(Multiply, (1.0, s), (1.0, s), s));
    program.push_labelled("variances", apply(Divide, (1.0, factors), (1.0, s), s));
    program.push_labelled("variances", apply(Add, (1.0, s), (-EPSILON, factors), s));
    Ok(())
}

/// `y = op(s · a, t · b)`, where `b` may be one number.
fn apply(
    op: BinaryOp,
    (s, a): (f64, Region),
    (t, b): (f64, Region),
    y: Region,
) -> kinds::Elementwise {
    kinds::Elementwise::new(Elementwise::new(op, vector(a), vector(b)).with_scales(s, t), a, b, y)
}

fn vector(region: Region) -> TensorLayout {
    TensorLayout::new([region.size() / size_of::<f32>()])
}

/// A temporary of the same size.
fn like(program: &mut ProgramBuilder, region: Region) -> Region {
    program.temporary(F32, vector(region).sizes())
}
