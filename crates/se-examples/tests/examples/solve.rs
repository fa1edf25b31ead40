//! The `solve` program.

use std::process::{Command, Output};

use serde_json::Value;

use crate::generate::assert_refused;

const SMALL: [&str; 6] = ["--points", "20", "--grid", "8", "--mesh", "6"];

fn solve(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_solve")).env("SE_DEVICE", "host").args(args).output().unwrap()
}

/// Checks that the three problems of these sizes pass on `device`, and returns their figures.
pub(crate) fn assert_solves(mut command: Command, device: &str, sizes: [usize; 3]) -> [Value; 3] {
    for (option, size) in ["--points", "--grid", "--mesh"].into_iter().zip(sizes) {
        command.arg(option).arg(size.to_string());
    }
    let output = command.args(["--json", "--device", device]).output().unwrap();
    assert!(output.status.success(), "{sizes:?}: {}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&report["device"], &report["passed"]), (&device.into(), &true.into()));
    let [points, grid, mesh] = sizes;
    let expected = [(points, 1e-13), (grid * grid, 1e-13), (mesh * mesh, 2e-8)];
    for (index, (unknowns, limit)) in expected.into_iter().enumerate() {
        let problem = &report["problems"][index];
        assert_eq!(problem["unknowns"], unknowns);
        assert!(problem["checks"][0]["value"].as_f64().unwrap() <= limit, "{problem}");
    }
    // The method ends within as many steps as the matrix has distinct eigenvalues.
    let figures = [0, 1, 2].map(|index| report["problems"][index]["figures"].clone());
    let most = (mesh * (mesh + 1) / 2) as f64;
    assert!((1.0..=most).contains(&figures[2]["iterations"].as_f64().unwrap()), "{figures:?}");
    figures
}

pub(crate) fn on_host(sizes: [usize; 3]) -> [Value; 3] {
    assert_solves(Command::new(env!("CARGO_BIN_EXE_solve")), "host:0", sizes)
}

#[test]
fn the_smallest_and_odd_sizes_pass() {
    for sizes in [[1, 2, 1], [2, 3, 2], [33, 17, 7]] {
        on_host(sizes);
    }
}

#[test]
fn the_solutions_are_those_of_the_problems() {
    let ([process, coarse, _], [_, fine, _]) = (on_host([200, 48, 20]), on_host([5, 96, 3]));
    // With 20 samples for each unit of length, the fit is well within their noise of 0.1.
    for figure in ["rms_error", "rms_deviation"] {
        assert!((0.005..0.07).contains(&process[figure].as_f64().unwrap()), "{process}");
    }
    // From NumPy's `fft2` on the same grids.
    for (figures, expected) in [(coarse, 2.313157999932), (fine, 2.328670110507)] {
        let got = figures["largest_potential"].as_f64().unwrap();
        assert!((got - expected).abs() < 1e-10, "{got} is not {expected}");
    }
}

#[test]
fn the_text_has_a_line_for_each_check() {
    let output = solve(&SMALL);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}");
    assert_eq!(text.lines().filter(|line| line.ends_with(" ok")).count(), 4, "{text}");
    assert_eq!(text.matches(" on host:0").count(), 3, "{text}");
}

#[test]
fn a_residual_that_is_too_large_fails_the_program() {
    for limit in [0, 3] {
        let output =
            solve(&[&SMALL[..], &["--json", "--max-iterations", &limit.to_string()]].concat());
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(message.contains("conjugate_gradients: residual"), "{message}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["passed"], false);
        assert_eq!(report["problems"][2]["figures"]["iterations"], f64::from(limit));
    }
    // The recurrence's residual gets there, but rounding keeps the true one far above.
    let output = solve(&[&SMALL[..], &["--tolerance", "1e-30"]].concat());
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("TOO LARGE"));
}

#[test]
fn bad_input_is_named() {
    assert_refused(&solve(&["--points", "0"]), &["points is 0", "from 1"]);
    assert_refused(&solve(&["--grid", "99999"]), &["grid is 99999", "2048"]);
    assert_refused(&solve(&["--mesh", "0"]), &["mesh is 0"]);
    for tolerance in ["0", "-1", "NaN", "1"] {
        assert_refused(&solve(&["--tolerance", tolerance]), &["tolerance", tolerance]);
    }
    assert_refused(&solve(&["--device", "tpu"]), &["\"tpu\"", "host"]);
}
