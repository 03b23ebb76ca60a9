//! Gives the shared library the SONAME that HIP was linked against, and no need for `libgcc_s`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target_has = |key, value| std::env::var(key).is_ok_and(|it| it == value);
    if target_has("CARGO_CFG_TARGET_OS", "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librocm_kpack.so.0");
        if target_has("CARGO_CFG_TARGET_ENV", "gnu") {
            // No panic leaves the library, so it can have an unwinder of its own.
            println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        }
    }
}
