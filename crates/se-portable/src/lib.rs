//! Library plugins that work on any platform that can compile portable source.
//!
//! They are registered as `portable`, behind each platform's own plugins, and take what those lack
//! or decline. The kernels keep to the C subset of portable source, and loop over their work, so
//! that no size is too large for a grid.

#[cfg(feature = "blas")]
mod blas;
#[cfg(feature = "collective")]
mod collective;
#[cfg(feature = "dnn")]
mod dnn;
#[cfg(feature = "fft")]
mod fft;
#[cfg(feature = "rng")]
mod rng;
#[cfg(any(
    feature = "blas",
    feature = "collective",
    feature = "dnn",
    feature = "fft",
    feature = "rng"
))]
mod source;

/// The name of these plugins in every library's registry.
pub const NAME: &str = "portable";

/// Registers the plugins of the libraries that features enable. Doing so twice is harmless.
pub fn register() {
    #[cfg(feature = "blas")]
    blas::register();
    #[cfg(feature = "collective")]
    collective::register();
    #[cfg(feature = "dnn")]
    dnn::register();
    #[cfg(feature = "fft")]
    fft::register();
    #[cfg(feature = "rng")]
    rng::register();
}
