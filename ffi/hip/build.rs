//! Sets how the shim is linked, and tells dependents where its sources are.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=manifest_dir={}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Copies of the shim find each other by this name, and HIP keeps pointers into the first.
        println!("cargo::rustc-link-arg=-Wl,-soname,libkpack_hip.so,-z,nodelete");
    }
}
