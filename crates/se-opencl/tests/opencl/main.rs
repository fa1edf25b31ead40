//! The OpenCL back end on PoCL, which `ci/vendor` installs.

mod conformance;
mod forms;
mod limits;
mod subset;
mod support;
