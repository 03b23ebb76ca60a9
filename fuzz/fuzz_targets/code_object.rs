//! A code object's headers, symbols, metadata, descriptors and relocations, and its launches.
#![no_main]

use std::hint::black_box;

use kpack_core::code_object::{CodeObject, Kernel};
use kpack_core::dispatch::{self, Launch};
use kpack_core::target::Target;

/// Larger images are not placed, so that many inputs are tried each second.
const MAX_IMAGE: u64 = 1 << 17;
/// Kernels with larger arguments are refused for their buffer.
const MAX_ARGUMENTS: usize = 1 << 12;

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
        launch(&kernel);
    }
}

/// What the buffer held before must not show in the arguments, and must stay after them.
fn launch(kernel: &Kernel<'_>) {
    let mut launch = Launch::new([3, 2, 1], kernel.required_workgroup_size.unwrap_or([1; 3]));
    // The input has no launch of its own, so numbers that dispatch ignores stand in for one.
    launch.dynamic_lds = kernel.agpr_count;
    launch.groups[0] = kernel.sgpr_count;
    let (services, pointer) = (&mut launch.services, Some(u64::MAX));
    (services.printf, services.hostcall, services.heap) = (pointer, pointer, pointer);
    (services.queue, services.default_queue) = (pointer, pointer);
    (services.completion_action, services.private_base) = (pointer, Some(1));
    (services.shared_base, services.scratch, services.dynamic_stack) = (Some(2), 1 << 16, 1024);

    let mut source = [0; MAX_ARGUMENTS];
    source[0] = kernel.vgpr_count as u8;
    let [first, second] = [0, 0xff].map(|filler| {
        let given = kernel.arguments().filter(|it| !it.value_kind.starts_with("hidden_"));
        let values = given.map(|it| source.get(..it.size as usize).unwrap_or_default());
        let mut buffer = vec![filler; MAX_ARGUMENTS];
        let packet = dispatch::prepare(kernel, 64, &launch, values, &mut buffer, 1 << 63);
        let rest = buffer.split_off(MAX_ARGUMENTS.min(kernel.kernarg_size as usize));
        assert!(rest.iter().all(|&byte| byte == filler));
        packet.map(|packet| (packet, buffer)).map_err(|error| error.to_string())
    });
    assert!(first == second);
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
