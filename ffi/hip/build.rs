//! Sets how the shim is linked, and tells dependents where its sources are.

use std::env;

/// What `src/old_glibc.rs` stands in for, and then the weak imports that glibc 2.17 lacks.
const NEWER_THAN_2_17: &str = "dlclose dlerror dlopen dlsym pthread_getspecific pthread_key_create \
    pthread_key_delete pthread_once pthread_setspecific __pthread_key_create stat64 fstat64 lstat64 \
    _dl_find_object \
    __cxa_thread_atexit_impl copy_file_range getrandom gettid pidfd_getpid pidfd_spawnp \
    posix_spawn_file_actions_addchdir posix_spawn_file_actions_addchdir_np statx";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(old_glibc)");
    println!("cargo::metadata=manifest_dir={}", env!("CARGO_MANIFEST_DIR"));
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Copies of the shim find each other by this name, and HIP keeps pointers into the first.
        println!("cargo::rustc-link-arg=-Wl,-soname,libkpack_hip.so,-z,nodelete");
    }
    // Zig is told the version of glibc instead.
    let is_zig = env::var("RUSTC_LINKER").is_ok_and(|linker| linker.contains("zig"));
    if env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") && !is_zig {
        println!("cargo::rustc-cfg=old_glibc");
        for name in NEWER_THAN_2_17.split_whitespace() {
            println!("cargo::rustc-link-arg=-Wl,--wrap={name}");
        }
        // Before glibc 2.34, some of those functions were in these two libraries.
        println!(
            "cargo::rustc-link-arg=-Wl,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--as-needed"
        );
    }
}
