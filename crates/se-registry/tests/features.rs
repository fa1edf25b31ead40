//! What a build leaves out is named by its feature. `ci/features` runs these with features off.

use se_core::ErrorKind;

const PLATFORMS: [(&str, bool); 4] = [
    ("cuda", cfg!(feature = "cuda")),
    ("rocm", cfg!(feature = "rocm")),
    ("opencl", cfg!(feature = "opencl")),
    ("host", cfg!(feature = "host")),
];

#[test]
fn a_platform_is_listed_or_else_its_feature_is_named() {
    let linked: Vec<_> = PLATFORMS.iter().filter(|p| p.1).map(|p| p.0).collect();
    assert_eq!(se_registry::platforms().iter().map(|p| p.name()).collect::<Vec<_>>(), linked);
    for (name, _) in PLATFORMS.into_iter().filter(|(_, is_linked)| !is_linked) {
        for error in [se_registry::open(name).err(), se_registry::new_platform(name).err()] {
            let error = error.unwrap();
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(error.to_string().contains(&format!("the `{name}` feature")), "{error}");
        }
        assert!(se_registry::libraries(name).is_empty());
    }
}

#[test]
#[cfg(not(any(feature = "host", feature = "cuda", feature = "rocm", feature = "opencl")))]
fn with_no_platform_auto_names_a_feature() {
    let error = se_registry::open("auto").unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains("feature"));
}

#[test]
#[cfg(all(feature = "host", not(feature = "portable")))]
fn source_on_the_host_names_its_feature() {
    let source = se_core::kernel::Image::source("__global__ void nothing() {}");
    let spec = se_core::ModuleSpec::new().with_image(source);
    let error = se_registry::open("host").unwrap().load_module(&spec).unwrap_err();
    assert!(error.to_string().contains("feature `portable`"), "{error}");
}
