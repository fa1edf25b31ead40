//! Runs the numbered examples, each of which asserts its own result.

use std::path::Path;

use stream_executor::prelude::*;

#[path = "../examples/08_all_reduce.rs"]
mod all_reduce;
#[path = "../examples/10_any_element_type.rs"]
mod any_element_type;
#[path = "../examples/06_command_buffer.rs"]
mod command_buffer;
#[path = "../examples/01_first_program.rs"]
mod first_program;
#[path = "../examples/05_overlapped_uploads.rs"]
mod overlapped_uploads;
#[path = "../examples/12_own_platform.rs"]
mod own_platform;
#[path = "../examples/11_own_plugin.rs"]
mod own_plugin;
#[path = "../examples/07_program.rs"]
mod program;
#[path = "../examples/03_rust_kernel.rs"]
mod rust_kernel;
#[path = "../examples/04_shared_memory.rs"]
mod shared_memory;
#[path = "../examples/02_streams.rs"]
mod streams;
#[path = "../examples/09_tensor.rs"]
mod tensor;

type Main = fn() -> Result<()>;

const EXAMPLES: &[(&str, Main)] = &[
    ("01_first_program", first_program::main),
    ("02_streams", streams::main),
    ("03_rust_kernel", rust_kernel::main),
    ("04_shared_memory", shared_memory::main),
    ("05_overlapped_uploads", overlapped_uploads::main),
    ("06_command_buffer", command_buffer::main),
    ("07_program", program::main),
    ("08_all_reduce", all_reduce::main),
    ("09_tensor", tensor::main),
    ("10_any_element_type", any_element_type::main),
    ("11_own_plugin", own_plugin::main),
    ("12_own_platform", own_platform::main),
];

fn run_all_but(left_out: &[&str]) {
    for (name, main) in EXAMPLES.iter().filter(|(name, _)| !left_out.contains(name)) {
        main().unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

/// Each `DType` names a C type of its size that holds what Rust's type does.
fn check_c_names(device: &str) -> Result<()> {
    use DType::*;
    const SOURCE: &str = "
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        template <class T> __device__ void set(T* x) { *x = T(-2); }
        __device__ void set(float2* x) { x->x = -2; }
        __device__ void set(double2* x) { x->x = -2; }
        template <class T> __global__ void second(T* x) { set(x + 1); }";
    let integer = |size: usize| (-2i64).to_le_bytes()[..size].to_vec();
    let integers = [U8, I8, U16, I16, U32, I32, U64, I64].map(|it| (it, integer(it.size())));
    let (single, double) = ((-2f32).to_le_bytes().to_vec(), (-2f64).to_le_bytes().to_vec());
    let floats = [
        (F16, stream_executor::f16::from_f32(-2.0).to_le_bytes().to_vec()),
        (BF16, stream_executor::bf16::from_f32(-2.0).to_le_bytes().to_vec()),
        (F32, single.clone()),
        (F64, double.clone()),
        (C64, single),
        (C128, double),
    ];
    let cases = [&integers[..], &floats].concat();
    let name = |dtype: DType| format!("second<{}>", dtype.c_name());
    let image =
        cases.iter().map(|case| name(case.0)).fold(Image::source(SOURCE), Image::with_instance);

    let stream = stream_executor::open(device)?.stream()?;
    let module = stream.executor().load_module(&image.into())?;
    for (dtype, bytes) in cases {
        let mut expected = vec![0; 64];
        expected[dtype.size()..][..bytes.len()].copy_from_slice(&bytes);
        let (kernel, mut x) = (module.kernel(&name(dtype))?, stream.alloc::<u8>(64)?);
        // SAFETY: one thread writes the second element, and no type has more than 16 bytes.
        unsafe { stream.launch(&kernel, 1, Args::new().write(&mut x))? };
        assert_eq!(stream.download(&x)?, expected, "{dtype}");
    }
    Ok(())
}

#[test]
fn each_example_gives_its_result() {
    run_all_but(&[]);
}

#[test]
fn each_element_type_has_a_name_in_portable_source() -> Result<()> {
    check_c_names("host")
}

#[cfg(target_os = "linux")]
#[test]
fn those_for_any_device_give_their_results_on_simulated_cuda() {
    se_sim::Simulation::new().with_env("SE_DEVICE", "cuda").test(|sim| {
        run_all_but(&["03_rust_kernel", "11_own_plugin", "12_own_platform"]);
        check_c_names("cuda").unwrap();
        assert!(sim.calls().get("cuLaunchKernel") > 0);
    });
}

#[test]
fn each_example_is_run_here_and_listed_in_the_manual() -> std::io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(folder.join("../../docs/examples.md"))?;
    for entry in std::fs::read_dir(folder.join("examples"))? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        assert!(EXAMPLES.iter().any(|(name, _)| format!("{name}.rs") == file), "{file} is not run");
        assert!(page.contains(&file), "{file} is not in docs/examples.md");
    }
    Ok(())
}
