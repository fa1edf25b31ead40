//! The soak test at full size: 16 threads, 64 streams, and ten million operations or as many as
//! the argument says.
//!
//! `cargo run --release -p se-host --no-default-features --example soak`

#[allow(dead_code, reason = "only the bytes are counted here")]
#[path = "../tests/runtime/heap.rs"]
mod heap;
#[path = "../tests/runtime/soak/mod.rs"]
mod soak;

use std::process::ExitCode;
use std::time::Instant;

/// The resident memory, where the system tells it.
fn resident(field: &str) -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix(field)).map(|size| size.trim().to_owned())
}

fn main() -> ExitCode {
    let given = std::env::args().nth(1).map_or(Ok(10_000_000), |count| count.parse());
    let Some(operations) = given.ok().filter(|&count| count >= 100_000) else {
        eprintln!("usage: soak [OPERATIONS], at least 100000");
        return ExitCode::FAILURE;
    };
    let start = Instant::now();
    let size = soak::Size { threads: 16, streams: 64, operations, trouble: 5000 };
    let totals = soak::run(size, |line| match resident("VmRSS:") {
        Some(resident) => println!("{line}; resident {resident}"),
        None => println!("{line}"),
    });
    totals.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    if let Some(peak) = resident("VmHWM:") {
        println!("at most {peak} resident");
    }
    println!("passed in {:.1?}", start.elapsed());
    ExitCode::SUCCESS
}
