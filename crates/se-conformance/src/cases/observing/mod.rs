//! Listeners, traces, the log of products, and strict order.

mod gemm_log;
mod listener;
mod strict;
mod trace;

groups![listener, trace, gemm_log, strict];
