//! The conformance suite.

use std::time::Duration;

use se_conformance::Suite;

use crate::support::pocl;

#[test]
fn pocl_passes_every_case_and_each_skip_names_a_capability_that_it_lacks() {
    let Some(executor) = pocl() else { return };
    executor.compiler().unwrap();
    // `SE_CASES=gemm::,fft::` runs only those.
    let filters = std::env::var("SE_CASES").unwrap_or_default();
    let report = Suite::new(0, || Ok(se_opencl::new_platform()))
        .with_filters(filters.split(','))
        .with_timeout(Duration::from_secs(300))
        .run(|case| println!("{:8.1?} {case}", case.duration));
    assert_eq!(report.failed(), 0, "{report}");
    for case in report.cases() {
        let is_excused =
            |why: &str| why.starts_with("the device lacks ") || why.starts_with("it needs 4 GiB");
        assert!(case.verdict.reason().is_none_or(is_excused), "{case}");
    }
}
