//! Builds a program of thunks with no device, and then runs it on one: a dense layer and a softmax.

use stream_executor::prelude::*;

pub(crate) fn main() -> Result<()> {
    let mut builder = ProgramBuilder::new();
    let x = builder.parameter("x", DType::F32, &[1, 2]);
    let y = builder.result("y", DType::F32, &[1, 2]);
    let w = builder.constant("w", Tensor::new(&[2, 2], &[2.0f32, 1.0, 0.0, 1.0])?);
    let logits = builder.temporary(DType::F32, &[1, 2]);
    builder.push_labelled("dense", kinds::Gemm::new(Gemm::new(1, 2, 2), x, w, logits));
    builder.push(kinds::Softmax::new(Softmax::new(1, 2), logits, y));

    // This checks every shape and bound, and plans the memory of the temporaries.
    let program = builder.build()?;
    println!("{program}");

    // Constants are uploaded and plans are made once for a device. A run then only enqueues.
    let stream = stream_executor::open("auto")?.stream()?;
    let executable = program.initialize(stream.executor())?;
    let (x, mut y) = (stream.upload(&[3.0f32, 1.0])?, stream.alloc::<f32>(2)?);
    executable.run(&stream, Args::new().read(&x).write(&mut y))?;

    // The logits are 6 and 4.
    let (y, first) = (stream.download(&y)?, 1.0 / (1.0 + (-2.0f32).exp()));
    println!("{y:?}");
    assert!((y[0] - first).abs() < 1e-5 && (y[1] - (1.0 - first)).abs() < 1e-5);
    Ok(())
}
