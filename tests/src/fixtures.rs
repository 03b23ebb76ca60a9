//! What the standard archives in `test_assets/archives` hold. AMD's tests use the same contents.

/// One entry of a standard archive.
#[derive(Debug)]
pub struct Object {
    /// Its key.
    pub key: &'static str,
    /// Its target.
    pub target: &'static str,
    /// What it decodes to.
    pub bytes: Vec<u8>,
}

fn object(key: &'static str, target: &'static str, text: &str, runs: &[(u8, usize)]) -> Object {
    let filler = runs.iter().flat_map(|&(byte, count)| std::iter::repeat_n(byte, count));
    Object { key, target, bytes: text.bytes().chain(filler).collect() }
}

/// The entries of `test_noop.kpack`, in order.
pub fn noop() -> [Object; 3] {
    [
        object("lib/libtest.so#0", "gfx900", "KERNEL1_GFX900_DATA", &[(0, 100)]),
        object("lib/libtest.so#0", "gfx906", "KERNEL2_GFX906_DATA", &[(0, 200)]),
        object("bin/testapp#0", "gfx900", "KERNEL3_APP_GFX900", &[(0xFF, 150)]),
    ]
}

/// The entries of `test_zstd.kpack`, in order.
pub fn zstd() -> [Object; 3] {
    [
        object("lib/libhip.so#0", "gfx1100", "HIP_KERNEL_GFX1100_", &[(b'A', 500), (b'B', 500)]),
        object("lib/libhip.so#0", "gfx1101", "HIP_KERNEL_GFX1101_", &[(b'X', 300), (b'Y', 300)]),
        object("bin/hiptest#0", "gfx1100", "TEST_APP_KERNEL___", &[(0x42, 1000)]),
    ]
}

/// A marker with one search path. Both strings are shorter than 256 bytes.
pub fn marker(kernel_name: &str, search_path: &str) -> Vec<u8> {
    let text = |text: &str| {
        [&[0xD9, u8::try_from(text.len()).expect("a short string")], text.as_bytes()].concat()
    };
    let name = [text("kernel_name"), text(kernel_name)].concat();
    let paths = [text("kpack_search_paths"), vec![0x91], text(search_path)].concat();
    [vec![0x82], name, paths].concat()
}

/// Bytes that do not compress, which differ for each seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let step = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    std::iter::successors(Some(seed), step)
        .skip(2)
        .map(|state| (state >> 56) as u8)
        .take(len)
        .collect()
}

/// An object whose first 100,000 bytes do not compress, and come again 40 MB later.
pub fn far_repeat() -> Vec<u8> {
    let repeated = noise(1, 100_000);
    [&repeated[..], &vec![0; 40_000_000], &repeated].concat()
}
