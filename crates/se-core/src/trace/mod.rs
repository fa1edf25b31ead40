//! Seeing what a device does.
