//! Which kernels qualify. `tests/host/regions.rs` checks what they compute.

use super::{WAITS, rewrite};

fn kernel(body: &str) -> String {
    format!("__global__ void k(int* x, int n) {{ {body} }}")
}

#[test]
fn barriers_that_the_whole_block_reaches_become_loops() {
    for body in [
        "x[threadIdx.x] = 1; __syncthreads(); x[0] = 2;",
        "for (int s = blockDim.x / 2; s > 0; s >>= 1) { x[s] = 1; __syncthreads(); }",
        "int turns = (n + 3) * 2; for (int i = 0; i < turns; ++i) __syncthreads();",
        "if (n > 2) __syncthreads(); else { x[0] = 1; }",
        "for (int i = 0; i < n; ++i) { for (;;) break; switch (n) { case 1: break; } __syncthreads(); }",
    ] {
        let rewritten = rewrite(&kernel(body)).unwrap_or_else(|| panic!("{body}"));
        assert!(!rewritten.contains("__syncthreads"), "{rewritten}");
    }
}

#[test]
fn any_other_wait_is_left_to_fibers() {
    for body in [
        "if (threadIdx.x < 3) __syncthreads();",
        "if (x[0]) __syncthreads();",
        "if ((int)*x) __syncthreads();",
        "n -= threadIdx.x; if (n) __syncthreads();",
        "int m = n; m >>= threadIdx.x; if (m) __syncthreads();",
        "int m = n; f(&m); if (m) __syncthreads();",
        "for (int i = threadIdx.x; i < n; ++i) __syncthreads();",
        "for (int i = 0; i < n; ++i) { i += x[0]; __syncthreads(); }",
        "for (int i = 0; i < n; ++i) { if (x[i]) break; __syncthreads(); }",
        "for (int i = 0; i < n; ++i) { switch (n) { case 1: continue; } __syncthreads(); }",
        "while (n) __syncthreads();",
        "x[0] = __syncthreads_or(n); __syncthreads();",
        "x[0] = __shfl_sync(~0u, n, 0); __syncthreads();",
        "auto y = x[0]; __syncthreads();",
        "int& y = x[0]; __syncthreads();",
        "{ int n = 2; __syncthreads(); }",
    ] {
        assert_eq!(rewrite(&kernel(body)), None, "{body}");
    }
    let calling = kernel("f(); __syncthreads();");
    for before in
        ["void g() { __syncwarp(); } void f() { g(); }", "struct S { ~S() { __syncwarp(); } };"]
    {
        assert_eq!(rewrite(&format!("{before} {calling}")), None, "{before}");
    }
    assert!(rewrite(&format!("void unused() {{ __syncwarp(); }} {calling}")).is_some());
}

#[test]
fn every_warp_function_is_known_to_wait() {
    let tokens = crate::lex::tokens(include_str!("../prelude/warp.h"));
    let is_ours = |name: &&str| !name.starts_with("__se") && !name.starts_with("__builtin");
    let names = tokens.iter().map(|token| &*token.text).filter(|name| name.starts_with("__"));
    let unknown = |name: &&str| !WAITS.iter().any(|prefix| name.starts_with(prefix));
    assert_eq!(names.filter(is_ours).filter(unknown).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn damaged_sources_keep_their_lines_and_never_panic() {
    let source = include_str!("../../../tests/host/kernels/regions.cu");
    let mut random = fastrand::Rng::with_seed(7);
    let (mut words, mut rewritten) = (source.split(' ').collect::<Vec<_>>(), 0);
    for _ in 0..200 {
        let (a, b) = (random.usize(..words.len()), random.usize(..words.len()));
        words.swap(a, b);
        let damaged = words[..random.usize(words.len() / 2..=words.len())].join(" ");
        if let Some(text) = rewrite(&damaged) {
            assert_eq!(text.lines().count(), damaged.lines().count(), "{text}");
            rewritten += 1;
        }
        words.swap(a, b);
    }
    assert!(rewritten > 100, "{rewritten}");
}
