//! Errors from the compiler, its absence, and the stored form of a library.

use se_core::ErrorKind;
use se_core::kernel::Image;
use se_kernel::host::{self, Library, Options};

use crate::{load, one_block, run};

fn refusal(image: Image) -> String {
    let error = host::compile(&image.with_name("mine.cu"), &Options::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    error.message().to_owned()
}

#[test]
fn an_error_names_the_line_in_the_source_or_header() {
    let source = "#include <cmath>\n#include \"part.h\"\n__global__ void k() {\n\
                  __shared__ float\n  a[4],\n  b[4];\n  a[0] = first_mistake;\n}";
    let header = "\n__device__ int f() { return second_mistake; }";
    let log = refusal(Image::source(source).with_header("part.h", header).with_define("N", 1));
    for (place, mistake) in [("mine.cu:7:", "first_mistake"), ("part.h:2:", "second_mistake")] {
        assert!(log.lines().any(|line| line.starts_with(place) && line.contains(mistake)), "{log}");
    }
    assert!(refusal(Image::source("\n\n#include <vector>")).contains("mine.cu:3:"));
}

#[test]
fn a_thread_that_would_overflow_its_stack_is_refused() {
    let source = "__global__ void deep(int i) { volatile char local[300000]; local[i] = 1; }";
    let log = refusal(Image::source(source));
    assert!(log.contains("local memory") && log.contains("deep"), "{log}");
}

#[test]
fn code_that_would_run_on_loading_is_refused() {
    let log = refusal(Image::source("__device__ long long started = clock64();"));
    assert!(log.contains("a variable's initializer"), "{log}");
    for source in [
        "__attribute__((destructor)) void last() { x = 1; }",
        "extern \"C\" __attribute__((used)) void _init() { x = 1; }",
    ] {
        let log = refusal(Image::source(format!("__device__ int x; {source}")));
        assert!(log.contains("without a launch"), "{log}");
    }
}

#[test]
fn only_the_librarys_own_memory_is_a_variable_and_only_once() {
    let source = r#"
        __device__ int table[4];
        __device__ const int fixed = 3;
        __device__ int& first = table[0];
        __device__ int& changeable = const_cast<int&>(fixed);
        extern "C" { extern char** environ; }
        __device__ char**& foreign = environ;"#;
    let library = load(&Image::source(source), &Options::new());
    let names: Vec<_> = library.symbols().iter().map(|symbol| symbol.name()).collect();
    assert_eq!(names, ["table", "fixed"]);
}

#[test]
fn a_source_that_changes_its_own_tables_is_refused() {
    let source = "
        __device__ int x;
        namespace __se { constexpr Symbol symbol(const char*, int* at) { return {0, at, 4, 0}; } }";
    let compiled = host::compile(&Image::source(source), &Options::new()).unwrap();
    // SAFETY: it was just compiled.
    let error = unsafe { Library::load(compiled.bytes()) }.unwrap_err();
    assert!(error.message().contains("has changed the tables"), "{error}");
}

#[test]
fn shared_memory_may_be_declared_in_any_scope_and_order() {
    let source = r#"
        template <class A, class B> struct Both { A a; B b; };
        namespace outer::inner { extern "C" { __shared__ int far[2]; } }
        __global__ void k(int* out) {
            switch (threadIdx.x) {
            case 0: volatile __shared__ Both<int, char> pair;
            case 1: pair.a = 3, out[1] = pair.a;
            }
            char __shared__ pad, *pointer;
            __shared__ alignas(512) union { int i; float f; } either;
            outer::inner::far[threadIdx.x] = threadIdx.x + 1;
            either.i = 4, pointer = &pad;
            __syncthreads();
            *out = 100 * outer::inner::far[1] + 10 * out[1] + either.i + (size_t)&either % 512;
        }"#;
    let library = load(&Image::source(source), &Options::new());
    assert_eq!(run::<i32>(&library, "k", one_block(2), 2, &[]), [234, 3]);
    assert_eq!(library.kernel("k").unwrap().shared_memory(), 8 + 8 + 1 + 8 + 4);
}

#[test]
fn a_missing_compiler_is_unavailable_with_a_way_out() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::new().with_compiler(folder.path().join("absent++"), [""; 0]);
    let error = host::compile(&Image::source(""), &options).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.message().contains("absent++"), "{error}");
    assert!(error.help().unwrap().contains("install g++"), "{error}");
}

#[test]
fn macros_and_gpu_options_leave_the_prelude_alone() {
    let source = "#define size_t oops\n#define Launch {\n__global__ void k(T* out) { *out = x; }";
    let image = Image::source(source).with_define("T", "int").with_define("x", 7);
    let image = image.with_option("--maxrregcount=32").with_option("--use_fast_math");
    let out: Vec<i32> = run(&load(&image, &Options::new()), "k", one_block(1), 1, &[]);
    assert_eq!(out, [7]);
}

#[test]
fn a_library_that_is_damaged_or_foreign_is_refused() {
    let image = Image::source(include_str!("kernels/indices.cu"));
    let good = host::compile(&image, &Options::new()).unwrap();
    let mut flipped = good.bytes().to_vec();
    flipped[1000] ^= 1;
    for bytes in [&flipped[..], &good.bytes()[..2000], b"\x7fELF", b""] {
        // SAFETY: nothing is loaded.
        let error = unsafe { Library::load(bytes) }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}
