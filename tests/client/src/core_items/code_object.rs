//! `kpack_core::code_object`

use std::fmt::{Debug, Display};

use kpack_core::Malformed;
use kpack_core::code_object::{
    Argument, CodeObject, Descriptor, Error, Identity, Kernel, Location, Metadata, Segment, Symbol,
};
use kpack_core::processor::Processor;
use kpack_core::target::Target;

use crate::AutoTraits;

implements!(Argument<'static>: AutoTraits, Copy, Debug, Default, Eq);

pub fn argument_fields<'a>(argument: Argument<'a>) {
    let Argument { offset, size, value_kind, name, type_name, address_space, .. } = argument;
    let _: u32 = offset;
    let _: u32 = size;
    let _: &'a str = value_kind;
    let _: Option<&'a str> = name;
    let _: Option<&'a str> = type_name;
    let _: Option<&'a str> = address_space;
}

implements!(CodeObject<'static>: AutoTraits, Copy, Debug);

pub fn code_object_place<'a, 'b>(
    object: &CodeObject<'a>,
    gpu: &Target<'_>,
    base: u64,
    buffer: &'b mut [u8],
    resolve: impl FnMut(&str) -> Option<u64>,
) -> Result<&'b mut [u8], Error<'a>> {
    CodeObject::place(object, gpu, base, buffer, resolve)
}

pub fn code_object_parse<'a>(file: &'a [u8]) -> Result<CodeObject<'a>, Error<'static>> {
    CodeObject::parse(file)
}

pub fn code_object_version<'a>(object: &CodeObject<'a>) -> u8 {
    CodeObject::version(object)
}

pub fn code_object_identity<'a>(object: &CodeObject<'a>) -> Identity {
    CodeObject::identity(object)
}

pub fn code_object_image_size<'a>(object: &CodeObject<'a>) -> u64 {
    CodeObject::image_size(object)
}

pub fn code_object_alignment<'a>(object: &CodeObject<'a>) -> u64 {
    CodeObject::alignment(object)
}

pub fn code_object_segments<'a>(
    object: &CodeObject<'a>,
) -> impl Iterator<Item = Segment<'a>> + use<'a> {
    CodeObject::segments(object)
}

pub fn code_object_symbols<'a>(
    object: &CodeObject<'a>,
) -> impl Iterator<Item = Result<Symbol<'a>, Error<'static>>> + use<'a> {
    CodeObject::symbols(object)
}

pub fn code_object_symbol<'a>(object: &CodeObject<'a>, name: &str) -> Option<Symbol<'a>> {
    CodeObject::symbol(object, name)
}

pub fn code_object_descriptor<'a, 'n>(
    object: &CodeObject<'a>,
    kernel: &'n str,
) -> Result<Descriptor, Error<'n>> {
    CodeObject::descriptor(object, kernel)
}

pub fn code_object_metadata<'a>(object: &CodeObject<'a>) -> Result<Metadata<'a>, Error<'static>> {
    CodeObject::metadata(object)
}

implements!(Descriptor: AutoTraits, Copy, Debug, Eq);

pub fn descriptor_fields(descriptor: Descriptor) {
    let Descriptor {
        offset,
        entry,
        group_size,
        private_size,
        kernarg_size,
        rsrc1,
        rsrc2,
        rsrc3,
        properties,
        preload_length,
        preload_offset,
        ..
    } = descriptor;
    let _: u64 = offset;
    let _: u64 = entry;
    let _: u32 = group_size;
    let _: u32 = private_size;
    let _: u32 = kernarg_size;
    let _: u32 = rsrc1;
    let _: u32 = rsrc2;
    let _: u32 = rsrc3;
    let _: u16 = properties;
    let _: u16 = preload_length;
    let _: u16 = preload_offset;
}

pub fn descriptor_is_wave32(descriptor: &Descriptor) -> bool {
    Descriptor::is_wave32(descriptor)
}

pub fn descriptor_uses_dynamic_stack(descriptor: &Descriptor) -> bool {
    Descriptor::uses_dynamic_stack(descriptor)
}

implements!(Error<'static>: AutoTraits, Copy, Debug, Display, Eq, std::error::Error);

pub fn error_variants<'a>(error: Error<'a>) {
    match error {
        Error::NotACodeObject => {}
        Error::NotLinked => {}
        Error::UnsupportedVersion(value) => {
            let _: u16 = value;
        }
        Error::Damaged(value) => {
            let _: &'static str = value;
        }
        Error::WrongGpu(value) => {
            let _: Identity = value;
        }
        Error::UnresolvedSymbol(value) => {
            let _: &'a str = value;
        }
        Error::UnsupportedRelocation(value) => {
            let _: u32 = value;
        }
        Error::UnsupportedTable(value) => {
            let _: u64 = value;
        }
        Error::MisalignedBase(value) => {
            let _: u64 = value;
        }
        Error::BaseTooHigh => {}
        Error::BufferTooSmall { needed } => {
            let _: usize = needed;
        }
        Error::Unaddressable(value) => {
            let _: u64 = value;
        }
        Error::NoMetadata => {}
        Error::Metadata(value) => {
            let _: Malformed = value;
        }
        Error::NoKernel(value) => {
            let _: &'a str = value;
        }
        _ => {}
    }
}

implements!(Identity: AutoTraits, Copy, Debug, Display, Eq);

pub fn identity_processor(identity: Identity) -> Option<Processor> {
    Identity::processor(identity)
}

pub fn identity_xnack(identity: Identity) -> Option<bool> {
    Identity::xnack(identity)
}

pub fn identity_sramecc(identity: Identity) -> Option<bool> {
    Identity::sramecc(identity)
}

pub fn identity_generic_version(identity: Identity) -> u8 {
    Identity::generic_version(identity)
}

pub fn identity_runs_on(identity: Identity, gpu: &Target<'_>) -> bool {
    Identity::runs_on(identity, gpu)
}

implements!(Kernel<'static>: AutoTraits, Clone, Debug, Default);

pub fn kernel_fields<'a>(kernel: Kernel<'a>) {
    let Kernel {
        name,
        symbol,
        kind,
        kernarg_size,
        kernarg_alignment,
        group_size,
        private_size,
        wavefront_size,
        sgpr_count,
        vgpr_count,
        agpr_count,
        max_workgroup_size,
        required_workgroup_size,
        uses_dynamic_stack,
        ..
    } = kernel;
    let _: &'a str = name;
    let _: &'a str = symbol;
    let _: &'a str = kind;
    let _: u32 = kernarg_size;
    let _: u32 = kernarg_alignment;
    let _: u32 = group_size;
    let _: u32 = private_size;
    let _: u32 = wavefront_size;
    let _: u32 = sgpr_count;
    let _: u32 = vgpr_count;
    let _: u32 = agpr_count;
    let _: u32 = max_workgroup_size;
    let _: Option<[u32; 3]> = required_workgroup_size;
    let _: bool = uses_dynamic_stack;
}

pub fn kernel_arguments<'a>(
    kernel: &Kernel<'a>,
) -> impl ExactSizeIterator<Item = Argument<'a>> + use<'a> {
    Kernel::arguments(kernel)
}

implements!(Location: AutoTraits, Copy, Debug, Eq);

pub fn location_variants(location: Location) {
    match location {
        Location::Image(value) => {
            let _: u64 = value;
        }
        Location::Absolute(value) => {
            let _: u64 = value;
        }
        Location::External => {}
        _ => {}
    }
}

implements!(Metadata<'static>: AutoTraits, Clone, Debug);

pub fn metadata_version<'a>(metadata: &Metadata<'a>) -> (u64, u64) {
    Metadata::version(metadata)
}

pub fn metadata_target<'a>(metadata: &Metadata<'a>) -> &'a str {
    Metadata::target(metadata)
}

pub fn metadata_kernels<'a>(
    metadata: &Metadata<'a>,
) -> impl ExactSizeIterator<Item = Kernel<'a>> + use<'a> {
    Metadata::kernels(metadata)
}

pub fn metadata_printf_formats<'a>(
    metadata: &Metadata<'a>,
) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
    Metadata::printf_formats(metadata)
}

implements!(Segment<'static>: AutoTraits, Copy, Debug, Eq);

pub fn segment_fields<'a>(segment: Segment<'a>) {
    let Segment { address, size, data, readable, writable, executable, .. } = segment;
    let _: u64 = address;
    let _: u64 = size;
    let _: &'a [u8] = data;
    let _: bool = readable;
    let _: bool = writable;
    let _: bool = executable;
}

implements!(Symbol<'static>: AutoTraits, Copy, Debug, Eq);

pub fn symbol_fields<'a>(symbol: Symbol<'a>) {
    let Symbol { name, location, size, is_function, .. } = symbol;
    let _: &'a str = name;
    let _: Location = location;
    let _: u64 = size;
    let _: bool = is_function;
}
