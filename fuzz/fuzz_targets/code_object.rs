//! A code object's headers, symbols, metadata, descriptors and relocations.
#![no_main]

use std::hint::black_box;

use kpack_core::code_object::CodeObject;
use kpack_core::target::Target;

/// Larger images are not placed, so that many inputs are tried each second.
const MAX_IMAGE: u64 = 1 << 17;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(object) = CodeObject::parse(bytes).map_err(|error| error.to_string()) else { return };
    let mut end = 0;
    for segment in object.segments() {
        assert!(segment.address >= end && segment.data.len() as u64 <= segment.size);
        end = segment.address + segment.size;
    }
    assert_eq!(end, object.image_size());
    for symbol in object.symbols().flatten() {
        black_box(object.symbol(symbol.name));
        describe(&object, symbol.name);
    }
    read_metadata(&object);
    if object.image_size() <= MAX_IMAGE {
        place(&object);
    }
});

fn describe(object: &CodeObject<'_>, kernel: &str) {
    if let Ok(descriptor) = object.descriptor(kernel).map_err(|error| error.to_string()) {
        assert!(descriptor.offset + 64 <= object.image_size());
        assert!(descriptor.entry < object.image_size());
    }
}

fn read_metadata(object: &CodeObject<'_>) {
    let Ok(metadata) = object.metadata().map_err(|error| error.to_string()) else { return };
    black_box((metadata.version(), metadata.target()));
    assert_eq!(metadata.printf_formats().len(), metadata.printf_formats().count());
    assert_eq!(metadata.kernels().len(), metadata.kernels().count());
    for kernel in metadata.kernels() {
        assert_eq!(kernel.arguments().len(), kernel.arguments().count());
        describe(object, kernel.symbol);
    }
}

/// What the buffer held before must not show in the image.
fn place(object: &CodeObject<'_>) {
    let identity = object.identity().to_string();
    let gpu = Target::parse(&identity).expect("an identity is a target ID");
    let [first, second] = [0, 0xff].map(|filler| {
        let mut buffer = vec![filler; object.image_size() as usize];
        let resolve = |name: &str| (name.len() > 1).then_some(u64::MAX - 1);
        let placed = object.place(&gpu, 1 << 63, &mut buffer, resolve).map(drop);
        placed.map(|()| buffer).map_err(|error| error.to_string())
    });
    assert!(first == second);
}
