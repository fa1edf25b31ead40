//! The traits that programs rely on, and that a change to a private field could take away.

use std::fmt::Debug;

use crate::*;

/// It can be kept in a value that threads share.
const fn owned<T: Debug + Send + Sync + 'static>() {}

/// It can also be cloned.
const fn shared<T: Clone + Debug + Send + Sync + 'static>() {}

const _: () = {
    shared::<(Platform, Executor, Stream, Event, Module, Kernel, CommandBuffer, Error)>();
    shared::<(SharedView<f32>, Constant<f32>, CancelToken, KernelSpec, ModuleSpec)>();
    shared::<(DeviceOptions, StreamOptions, command_buffer::SubmitOptions, Selected)>();
    owned::<(Buffer<f32>, Scalar<f32>, Download<f32>, Timer, Autotuner, trace::Trace)>();
    owned::<Refused<Buffer<f32>>>();
    #[cfg(feature = "blas")]
    shared::<(blas::GemmPlan, blas::PackedGemmPlan, blas::PackedWeights)>();
    #[cfg(feature = "collective")]
    shared::<collective::Communicator>();
    #[cfg(feature = "dlpack")]
    shared::<dlpack::Tensor>();
    #[cfg(feature = "dnn")]
    shared::<(dnn::ConvolutionPlan, dnn::PackedConvolutionPlan)>();
    #[cfg(feature = "dnn")]
    shared::<(dnn::rnn::RnnPlan, dnn::rnn::PackedRnnPlan)>();
    #[cfg(feature = "fft")]
    shared::<fft::FftPlan>();
    #[cfg(feature = "mpi")]
    shared::<mpi::World>();
    #[cfg(feature = "rng")]
    shared::<rng::Generator>();
    #[cfg(feature = "thunk")]
    shared::<(thunk::Program, thunk::Executable, thunk::Replicas, thunk::Feed, thunk::RunOptions)>(
    );
};
