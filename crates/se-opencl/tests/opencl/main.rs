//! The OpenCL back end on PoCL, which `ci/vendor` installs.

mod conformance;
mod support;
