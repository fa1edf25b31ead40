//! What the host's and the portable recurrent networks promise beyond the suite.

use se_core::Result;
use se_dnn::rnn::{Cell, Forward, Rnn, RnnPlan, Sequences};

#[test]
fn a_seed_gives_the_same_masks_in_every_algorithm() -> Result<()> {
    se_portable::register();
    let stream = se_host::new_platform(1).executor(0)?.stream()?;
    let rnn = Rnn::new(Cell::Tanh, 2, 6).with_layers(3).bidirectional().with_dropout(0.5);
    let sequences = Sequences::with_lengths(4, [2, 4, 3]).batch_major();
    let waves = |len| stream.upload(&Vec::from_iter((0..len).map(|i| (i as f32).sin() / 2.0)));
    let train = |plugin, algorithm, seed| {
        let plan = RnnPlan::named(stream.executor(), &rnn, &sequences, plugin, algorithm)?;
        let (weights, x) = (waves(plan.lens().weights)?, waves(plan.lens().x)?);
        let (mut y, mut reserve) = (waves(plan.lens().y)?, stream.alloc(plan.reserve_bytes())?);
        plan.forward_training(&stream, &weights, Forward::new(&x, &mut y), &mut reserve, seed)?;
        stream.download(&y)
    };
    let distance = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>();

    let seed = 0xfedc_ba98_7654_3210;
    let wanted = train(se_portable::NAME, "stepwise", seed)?;
    for algorithm in ["fused", "stepwise"] {
        assert!(distance(&train("cpu", algorithm, seed)?, &wanted) < 1e-3, "{algorithm}");
        assert!(distance(&train("cpu", algorithm, seed ^ 1 << 63)?, &wanted) > 1.0, "{algorithm}");
    }
    Ok(())
}
