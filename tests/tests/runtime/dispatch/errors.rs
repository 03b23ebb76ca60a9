//! Each launch that the core refuses, beside the nearest one that it takes.

use std::iter;
use std::sync::LazyLock;

use kpack_core::code_object::Kernel;
use kpack_core::dispatch::{Error, Launch, Service, Services, prepare};
use kpack_host::hsa::InitOptions;
use kpack_tests::catalog::LLVM;
use kpack_tests::packets::code_object;
use kpack_tests::require;
use kpack_tests::run::assert_mentions;

use super::kernel;

static SHAPES: LazyLock<Vec<u8>> = LazyLock::new(|| code_object("shapes.hip", "gfx900", 5));
/// Only gfx8 has hidden arguments for the apertures.
static NEEDS: LazyLock<Vec<u8>> = LazyLock::new(|| code_object("needs.cl", "gfx803", 5));

const POINTER: &[u8] = &[7; 8];

fn single() -> Launch {
    Launch::new([1; 3], [1; 3])
}

fn with_every_service(mut launch: Launch) -> Launch {
    launch.services = InitOptions::default().services;
    launch.services.queue = Some(0);
    launch.services.private_base = Some(0);
    launch.services.shared_base = Some(0);
    launch.services.scratch = u32::MAX;
    launch
}

/// The packet as words, and the buffer.
fn fill<'a>(
    kernel: &Kernel<'a>,
    launch: Launch,
    arguments: &[&[u8]],
) -> Result<(Vec<u32>, Vec<u8>), Error<'a>> {
    let mut buffer = vec![0xff; kernel.kernarg_size as usize];
    let packet = prepare(kernel, 0, &launch, arguments.iter().copied(), &mut buffer, 0)?;
    Ok((packet.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(), buffer))
}

fn hidden(kernel: &Kernel<'_>, buffer: &[u8], kind: &str) -> u64 {
    let argument = kernel.arguments().find(|it| it.value_kind == kind).expect(kind);
    let bytes = &buffer[argument.offset as usize..][..argument.size as usize];
    bytes.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low))
}

fn replaced(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut changed = file.to_vec();
    for at in memchr::memmem::find_iter(file, old) {
        changed[at..at + old.len()].copy_from_slice(new);
    }
    assert!(changed != file);
    changed
}

#[test]
fn arguments_must_match_in_count_and_size() {
    require!(LLVM);
    let scalars = kernel(&SHAPES, "scalars");
    let mut values: [&[u8]; 7] = [&[1], POINTER, &[2; 2], &[3; 8], &[4; 4], &[], &[]];
    assert_eq!(fill(&scalars, single(), &values[..5]).unwrap().1[..9], [1, 0, 0, 0, 0, 0, 0, 0, 7]);
    for given in [0, 4, 6, 7] {
        let error = fill(&scalars, single(), &values[..given as usize]).unwrap_err();
        assert_eq!(error, Error::ArgumentCount { expected: 5, given });
    }
    let endless =
        prepare(&kernel(&SHAPES, "nothing"), 0, &single(), iter::repeat(POINTER), &mut [], 0);
    assert_eq!(endless, Err(Error::ArgumentCount { expected: 0, given: 65_536 }));
    for given in [0, 1, 3] {
        values[2] = &POINTER[..given];
        let error = fill(&scalars, single(), &values[..5]).unwrap_err();
        assert_eq!(error, Error::ArgumentSize { index: 2, expected: 2, given });
    }
}

#[test]
fn grids_and_groups_have_limits() {
    require!(LLVM);
    let mut nothing = kernel(&SHAPES, "nothing");
    let error = |groups, size| fill(&nothing, Launch::new(groups, size), &[]).err();
    assert_eq!(error([1, 1, u32::MAX], [32, 32, 1]), None);
    assert_eq!(error([1, 1 << 27, 1], [32, 32, 1]), Some(Error::GridTooLarge));
    assert_eq!(error([1, 0, 1], [1; 3]), Some(Error::EmptyGrid));
    assert_eq!(error([1; 3], [u32::MAX, 1, 0]), Some(Error::EmptyGrid));
    for size in [[1025, 1, 1], [32, 16, 3], [1 << 16, 1 << 16, 1]] {
        assert_eq!(error([1; 3], size), Some(Error::GroupTooLarge { limit: 1024 }));
    }
    for (stated, limit) in [(64, 64), (0, 1024), (u32::MAX, 1024)] {
        nothing.max_workgroup_size = stated;
        let error = |size| fill(&nothing, Launch::new([1; 3], [size, 1, 1]), &[]).err();
        assert_eq!([error(limit), error(limit + 1)], [None, Some(Error::GroupTooLarge { limit })]);
    }

    let shaped = kernel(&NEEDS, "shaped");
    let error = |size| fill(&shaped, with_every_service(Launch::new([1; 3], size)), &[]).err();
    assert_eq!(error([8, 4, 2]), None);
    assert_eq!(error([4, 8, 2]), Some(Error::RequiredGroupSize([8, 4, 2])));
}

#[test]
fn fewer_dimensions_must_hold_the_grid() {
    require!(LLVM);
    let tiles = kernel(&SHAPES, "tiles");
    let mut launch = Launch::new([4, 2, 1], [1; 3]);
    launch.dimensions = 2;
    let (packet, buffer) = fill(&tiles, launch, &[POINTER]).unwrap();
    assert_eq!((packet[0], hidden(&tiles, &buffer, "hidden_grid_dims")), (0x2_1502, 2));
    for dimensions in [0, 1, 4] {
        launch.dimensions = dimensions;
        assert_eq!(fill(&tiles, launch, &[POINTER]), Err(Error::Dimensions(dimensions)));
    }
}

#[test]
fn lds_is_laid_out_and_bounded() {
    require!(LLVM);
    let (tiles, mut launch) = (kernel(&SHAPES, "tiles"), with_every_service(single()));
    let too_large = Err(Error::LdsTooLarge { limit: 65_536 });
    launch.dynamic_lds = 65_536 - tiles.group_size;
    assert_eq!(fill(&tiles, launch, &[POINTER]).unwrap().0[7], 65_536);
    for size in [launch.dynamic_lds + 1, u32::MAX] {
        launch.dynamic_lds = size;
        assert_eq!(fill(&tiles, launch, &[POINTER]), too_large);
    }

    launch.dynamic_lds = 2;
    let locals = kernel(&NEEDS, "locals");
    let sized = |a: u32, b: u32| fill(&locals, launch, &[&a.to_le_bytes(), &b.to_le_bytes()]);
    let (packet, buffer) = sized(9, 24).unwrap();
    assert_eq!((packet[7], &buffer[..8]), (40, &[2, 0, 0, 0, 16, 0, 0, 0][..]));
    assert_eq!(sized(u32::MAX, 1), too_large);
}

#[test]
fn each_service_is_asked_for_by_name_and_passed_on() {
    require!(LLVM);
    type Supply = fn(&mut Services, Option<u32>);
    let services: [(&str, Service, &str, Supply); 8] = [
        ("printf_buffer", Service::Printf, "printf", |it, to| it.printf = to.map(u64::from)),
        ("hostcall_buffer", Service::Hostcall, "hostcall", |it, to| {
            it.hostcall = to.map(u64::from);
        }),
        ("heap_v1", Service::Heap, "heap", |it, to| it.heap = to.map(u64::from)),
        ("queue_ptr", Service::Queue, "queue", |it, to| it.queue = to.map(u64::from)),
        ("default_queue", Service::DefaultQueue, "default", |it, to| {
            it.default_queue = to.map(u64::from);
        }),
        ("completion_action", Service::CompletionAction, "completion", |it, to| {
            it.completion_action = to.map(u64::from);
        }),
        ("private_base", Service::Apertures, "aperture", |it, to| it.private_base = to),
        ("shared_base", Service::Apertures, "aperture", |it, to| it.shared_base = to),
    ];
    let prints = kernel(&NEEDS, "prints");
    for (kind, service, word, supply) in services {
        let mut launch = with_every_service(single());
        supply(&mut launch.services, None);
        let error = fill(&prints, launch, &[&[0; 4]]).unwrap_err();
        assert_eq!(error, Error::MissingService(service));
        assert_mentions(&error.to_string(), &[word]);
        supply(&mut launch.services, Some(0x1234_5678));
        launch.services.multigrid_sync = u64::MAX - 1;
        let (_, buffer) = fill(&prints, launch, &[&[0; 4]]).unwrap();
        assert_eq!(hidden(&prints, &buffer, &format!("hidden_{kind}")), 0x1234_5678);
        assert_eq!(hidden(&prints, &buffer, "hidden_multigrid_sync_arg"), u64::MAX - 1);
    }
}

#[test]
fn scratch_and_a_dynamic_stack_must_be_supplied() {
    require!(LLVM);
    let scratch_of = |name, scratch, stack| {
        let mut launch = single();
        (launch.services.scratch, launch.services.dynamic_stack) = (scratch, stack);
        fill(&kernel(&SHAPES, name), launch, &[POINTER]).map(|(packet, _)| packet[6])
    };
    let needed = kernel(&SHAPES, "spills").private_size;
    assert_eq!(scratch_of("spills", 0, 0), Err(Error::MissingService(Service::Scratch)));
    assert_eq!(scratch_of("spills", needed - 1, 0), Err(Error::ScratchTooSmall { needed }));
    assert_eq!(scratch_of("spills", needed, 4096), Ok(needed));
    assert_eq!(scratch_of("recurses", 4096, 0), Err(Error::MissingService(Service::DynamicStack)));
    assert_eq!(scratch_of("recurses", 4096, 4097), Err(Error::ScratchTooSmall { needed: 4097 }));
    assert_eq!(scratch_of("recurses", 4096, 4096), Ok(4096));
}

#[test]
fn the_buffer_and_the_addresses_are_checked() {
    require!(LLVM);
    let (mut tiles, mut launch) = (kernel(&SHAPES, "tiles"), single());
    let needed = tiles.kernarg_size;
    launch.completion_signal = 0x5_0000_0006;
    let mut buffer = vec![0xff; needed as usize + 1];
    let packet = prepare(&tiles, 1 << 40, &launch, [POINTER], &mut buffer, 16 | 1 << 33).unwrap();
    let addresses = [1 << 40, 16 | 1 << 33, 0, launch.completion_signal].map(u64::to_le_bytes);
    assert_eq!(&packet[32..], addresses.as_flattened());
    assert_eq!(buffer[needed as usize - 1..], [0, 0xff]);

    let error = |kernel, object, size: u32, address| {
        prepare(&kernel, object, &launch, [POINTER], &mut vec![0; size as usize], address).err()
    };
    assert_eq!(error(tiles.clone(), 0, needed - 1, 0), Some(Error::BufferTooSmall { needed }));
    assert_eq!(error(tiles.clone(), 0, needed, 8), Some(Error::MisalignedBuffer(16)));
    assert_eq!(error(tiles.clone(), 0, needed, u64::MAX - 15), Some(Error::BufferTooHigh));
    assert_eq!(error(tiles.clone(), 32, needed, 0), Some(Error::MisalignedKernel));
    tiles.kernarg_alignment = 64;
    assert_eq!(error(tiles.clone(), 0, needed, 32), Some(Error::MisalignedBuffer(64)));
    tiles.kernarg_alignment = 48;
    assert_eq!(error(tiles, 0, needed, 0), Some(Error::Damaged("argument alignment")));
}

#[test]
fn unknown_or_damaged_metadata_is_refused() {
    require!(LLVM);
    let newer = replaced(&SHAPES, b"hidden_grid_dims", b"hidden_grid_next");
    let error = fill(&kernel(&newer, "tiles"), single(), &[POINTER]);
    assert_eq!(error, Err(Error::UnknownHiddenArgument("hidden_grid_next")));

    let narrow = replaced(&SHAPES, b".size\x02", b".size\x01");
    let error = fill(&kernel(&narrow, "tiles"), Launch::new([1; 3], [256, 1, 1]), &[POINTER]);
    assert_eq!(error, Err(Error::Damaged("argument size")));

    let unaligned = replaced(&NEEDS, b".pointee_align\x08", b".pointee_align\x07");
    let error =
        fill(&kernel(&unaligned, "locals"), with_every_service(single()), &[&[0; 4], &[0; 4]]);
    assert_eq!(error, Err(Error::Damaged("pointee alignment")));

    let mut tiles = kernel(&SHAPES, "tiles");
    tiles.kernarg_size = 7;
    assert_eq!(fill(&tiles, single(), &[POINTER]), Err(Error::Damaged("argument offset")));
}
