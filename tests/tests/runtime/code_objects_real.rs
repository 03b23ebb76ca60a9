//! Every code object of real libraries: parsed, placed, and compared with llvm-readelf.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use kpack_core::code_object::CodeObject;
use kpack_core::target::Target;
use kpack_host::scan::{Kind, Scanner};
use kpack_tests::catalog::{CUPY, LLVM, ROCRAND, ROCSPARSE};
use kpack_tests::code_objects::Embedded;
use kpack_tests::notes::assert_metadata_matches_readelf;
use kpack_tests::product::asset;
use kpack_tests::require;

/// Returns how many kernels the object has.
fn check(embedded: &Embedded, buffer: &mut Vec<u8>) -> usize {
    let file = embedded.read().unwrap();
    let object = CodeObject::parse(&file).unwrap();
    assert_eq!(object.identity().to_string(), embedded.target);
    buffer.resize(object.image_size() as usize, 0);
    let gpu = Target::parse(&embedded.target).unwrap();
    let image = object.place(&gpu, 0x7f00_0000_0000, buffer, |_| None).unwrap();

    let metadata = object.metadata().unwrap();
    for kernel in metadata.kernels() {
        let descriptor = object.descriptor(kernel.symbol).unwrap();
        assert_eq!(descriptor.group_size, kernel.group_size, "{}", kernel.name);
        assert_eq!(descriptor.private_size, kernel.private_size, "{}", kernel.name);
        assert_eq!(descriptor.is_wave32(), kernel.wavefront_size == 32, "{}", kernel.name);
        let to_entry = descriptor.entry.wrapping_sub(descriptor.offset).to_le_bytes();
        assert_eq!(image[descriptor.offset as usize + 16..][..8], to_entry);
    }
    assert_metadata_matches_readelf(&file);
    metadata.kernels().len()
}

/// Checks each object of these binaries on every core, with one object a core in memory.
fn check_all(binaries: &[PathBuf], expected_objects: usize) {
    let objects: Vec<_> = binaries.iter().flat_map(|path| Embedded::list(path).unwrap()).collect();
    assert_eq!(objects.len(), expected_objects);
    let (next, kernels) = (AtomicUsize::new(0), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                let mut buffer = Vec::new();
                while let Some(object) = objects.get(next.fetch_add(1, Ordering::Relaxed)) {
                    // The harness shows this only after a failure.
                    println!("{object:?}");
                    kernels.fetch_add(check(object, &mut buffer), Ordering::Relaxed);
                }
            });
        }
    });
    let kernels = kernels.into_inner();
    println!("{kernels} kernels in {expected_objects} objects");
    assert!(kernels >= expected_objects);
}

#[test]
fn committed_fixtures() {
    require!(LLVM);
    check_all(&[asset("hip/libfat.so")], 15);
}

#[test]
fn rocrand() {
    require!(LLVM, ROCRAND);
    check_all(&[ROCRAND.path()], 7);
}

#[test]
fn rocsparse() {
    require!(LLVM, ROCSPARSE);
    check_all(&[ROCSPARSE.path()], 777);
}

#[test]
fn cupy() {
    require!(LLVM, CUPY);
    let mut modules = Vec::new();
    let scanned = Scanner::new().scan(&CUPY.dir().join("tree"), |found, _| {
        modules.extend((found.kind == Kind::Fat).then(|| found.path()));
        Ok::<_, kpack_host::Error>(())
    });
    scanned.unwrap();
    check_all(&modules, 27);
}
