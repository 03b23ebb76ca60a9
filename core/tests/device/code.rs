//! Deploying what clang built. The offsets are those that `llvm-readelf` prints for it.

use kpack_core::bundle::Bundle;
use kpack_core::code_object::{self, CodeObject};
use kpack_core::target::Target;

use super::*;

const DESCRIPTOR: u64 = 0x5c0;
const TEXT: u64 = 0x1600;
const BSS: u64 = 0x38f0;

pub fn gpu() -> Target<'static> {
    Target::parse("gfx1100").unwrap()
}

pub fn saxpy() -> Vec<u8> {
    let library = include_bytes!("../../../test_assets/hip/libfat.so");
    let fatbin = &library[0x1000..];
    let Ok(Bundle::Plain(bundle)) = Bundle::parse(fatbin) else { panic!("not a plain bundle") };
    let range = bundle.entries().find(|it| it.target() == Some("gfx1100")).unwrap().range;
    fatbin[range.start as usize..range.end as usize].to_vec()
}

/// The same, with a pointer to its code and one to an external variable at the start of `.bss`.
pub fn saxpy_with_relocations() -> Vec<u8> {
    let mut file = saxpy();
    let mut put = |at: usize, words: &[u64]| {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        file[at..][..bytes.len()].copy_from_slice(&bytes);
    };
    // DT_RELA and DT_RELASZ replace DT_SYMENT and DT_GNU_HASH; the table goes in `.text`'s padding.
    put(0x890, &[7, 0x1800]);
    put(0x8c0, &[8, 48]);
    put(0x800, &[BSS, 13, TEXT, BSS + 8, 3 << 32 | 3, 0]);
    // The fifth program header's `p_memsz`, and the last symbol's `st_shndx`.
    put(0x40 + 4 * 56 + 40, &[16]);
    file[0x4b0 + 3 * 24 + 6] = 0;
    file
}

/// What the first PE may do at an address, as `rwx`.
fn rights(device: &SoftwareDevice, va: u64) -> String {
    let mmu = device.mmu(pe(0)).unwrap();
    let letter = |(access, letter)| mmu.translate(va, access).map_or('-', |_| letter);
    [(Access::Read, 'r'), (Access::Write, 'w'), (Access::Execute, 'x')].map(letter).iter().collect()
}

#[test]
fn a_replicated_kernel_is_ready_to_dispatch_beside_a_tensor() {
    let (mut memory, mut device) = machine();
    let w = deploy_w(&mut memory);
    let (before, file) = (state(&memory, &device), saxpy());
    let object = CodeObject::parse(&file).unwrap();
    let code = memory.deploy_code(&mut device, &object, &gpu(), &[1, 6], |_| None).unwrap();
    let base = w.va_base() + VA_PAGE;
    let kernel = code.kernel("saxpy").unwrap();
    assert_eq!((kernel.address, kernel.entry), (base + DESCRIPTOR, base + TEXT));
    assert_eq!((code.kernels().len(), code.kernel("other").is_none()), (1, true));
    for (on, shard) in [1, 6].into_iter().zip(code.shards()) {
        assert_eq!((shard.pa.pe, shard.pa.offset), (pe(on), 131_072));
        assert_eq!(load(&mut device, on, kernel.address, 64).unwrap(), file[0x5c0..0x600]);
        assert_eq!(load(&mut device, on, kernel.entry, 0x280).unwrap(), file[0x600..0x880]);
    }
    assert_eq!(load(&mut device, 0, base, 1), fault(Access::Read, base));
    memory.release_code(&mut device, code).unwrap();
    assert_eq!(state(&memory, &device), before);
}

#[test]
fn kernels_may_write_only_their_data() {
    let ((mut memory, mut device), file) = (machine(), saxpy());
    let object = CodeObject::parse(&file).unwrap();
    let _code = memory.deploy_code(&mut device, &object, &gpu(), &[0, 1], |_| None).unwrap();
    for read_only in [BASE + DESCRIPTOR, BASE + TEXT] {
        assert_eq!(copy(&mut device, 0, BASE, read_only, 4), fault(Access::Write, read_only));
    }
    copy(&mut device, 0, BASE, BASE + BSS, 4).unwrap();
    assert_eq!(load(&mut device, 0, BASE + BSS, 4).unwrap(), b"\x7fELF");
    assert_eq!(load(&mut device, 1, BASE + BSS, 4).unwrap(), [0; 4]);
}

#[test]
fn permissions_cover_whole_pages_and_a_shared_page_has_their_union() {
    let file = saxpy();
    let object = CodeObject::parse(&file).unwrap();
    for (page, expected) in [
        (0x800, "r-- --- r-x r-x --- rw- --- rw- ---"),
        (0x1000, "r-- r-- r-x r-x rw- rw- rw- rw- ---"),
        (0x2000, "r-x r-x r-x r-x rw- rw- rw- rw- ---"),
        (0x4000, "rwx rwx rwx rwx rwx rwx rwx rwx ---"),
    ] {
        let mut device = SoftwareDevice::new(&AddressConfig::default(), page).unwrap();
        let _code = machine().0.deploy_code(&mut device, &object, &gpu(), &[0], |_| None).unwrap();
        let found: Vec<_> = (0..9).map(|step| rights(&device, BASE + step * 0x800)).collect();
        assert_eq!(found.join(" "), expected, "pages of {page:#x}");
    }
}

#[test]
fn the_image_is_relocated_for_its_base_and_hides_what_was_there() {
    let ((mut memory, mut device), file) = (machine(), saxpy_with_relocations());
    let old = memory.deploy_tensor("old", &[0x4000], DType::U8, &Placement::Replicate(2)).unwrap();
    old.map(&mut device).unwrap();
    old.upload(&mut device, &[0xee; 0x4000]).unwrap();
    memory.release_tensor(&mut device, old).unwrap();

    let object = CodeObject::parse(&file).unwrap();
    let resolve = |name: &str| name.starts_with("__hip_cuid").then_some(0x7_0000_0010);
    let _code = memory.deploy_code(&mut device, &object, &gpu(), &[0, 1], resolve).unwrap();
    let mut image = vec![0; 0x4000];
    object.place(&gpu(), BASE, &mut image, resolve).unwrap();
    let pointers = [BASE + TEXT, 0x7_0000_0010].map(u64::to_le_bytes).concat();
    for on in [0, 1] {
        assert_eq!(load(&mut device, on, BASE + BSS, 16).unwrap(), pointers);
        assert_eq!(load(&mut device, on, BASE, 0x4000).unwrap(), image);
    }
}

#[test]
fn a_refused_object_takes_nothing() {
    let ((mut memory, mut device), file) = (machine(), saxpy_with_relocations());
    let (before, object) = (state(&memory, &device), CodeObject::parse(&file).unwrap());
    let mut refusal = |gpu, pes: &[u32]| {
        let gpu = Target::parse(gpu).unwrap();
        let error = memory.deploy_code(&mut device, &object, &gpu, pes, |_| None).unwrap_err();
        assert_eq!(state(&memory, &device), before);
        error
    };
    assert_eq!(refusal("gfx900", &[0]), code_object::Error::WrongGpu(object.identity()).into());
    assert!(refusal("gfx1100", &[0, 1]).to_string().contains("external symbol __hip_cuid"));
    assert_eq!(refusal("gfx1100", &[0, 8]), Error::NoAllocator(8).into());
    for pes in [&[][..], &[2, 2]] {
        assert!(matches!(refusal("gfx1100", pes), DeployError::Memory(Error::Placement(_))));
    }
}
