//! A whole stack as a container image.

use kpack_tests::catalog::{GGUF, IMAGE_TOOLS, STACK_6_4};
use kpack_tests::cli::kpack_in;
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::files::names;
use kpack_tests::image::{Image, skopeo_copy};
use kpack_tests::product::scratch;
use kpack_tests::run::Run;
use kpack_tests::stack::{Client, Desk, for_llama};

#[test]
fn llama_does_the_same_in_the_smallest_image() {
    require_larger!(STACK_6_4, GGUF, IMAGE_TOOLS);
    let (dir, original) = (scratch(), DebianRoot(STACK_6_4.dir()));
    Image::of_root(&original.0, dir.path().join("image"));
    kpack_in(dir.path(), "slim image --target gfx1100 --smallest -o small")
        .args(for_llama(&original))
        .succeeds();
    skopeo_copy(dir.path(), "oci:small:v1 oci:copy:v1");
    let small = DebianRoot(Image(dir.path().join("copy")).unpack(dir.path().join("root")));
    assert!(!names(&small.libraries()).iter().any(|name| name.starts_with("librocrand")));
    let desk = Desk::gfx1100();
    assert_eq!(
        desk.run(&small, Client::Llama).unwrap(),
        desk.run(&original, Client::Llama).unwrap()
    );
}
