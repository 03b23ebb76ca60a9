//! Container images, and tar and zip files, as input and output. umoci and skopeo are the judges.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use kpack_tests::catalog::{IMAGE_TOOLS, ZIP, ZSTD};
use kpack_tests::cli::{causes, checked, extracted, kpack_in, load};
use kpack_tests::files::{assert_same, files, put};
use kpack_tests::fixtures::noise;
use kpack_tests::image::{Image, Layer, read_json, skopeo_copy};
use kpack_tests::libfat::{build_of_libfat, object_of_build};
use kpack_tests::product::scratch;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tensile::put_database;
use kpack_tests::tools::tool;
use serde_json::{Value, json};
use tar::EntryType::{Char, Directory, Link, Regular, XHeader};

/// A base with no GPU code, a layer with two libraries, and one that replaces the second.
fn three_layers(dir: &Path) -> Image {
    let image = Image::new(dir.join("image"));
    let base = Layer::default().member("usr/lib", Directory, 0o755, b"").symlink("lib", "/usr/lib");
    let libraries = Layer::default()
        .member("dev/null", Char, 0o666, b"")
        .member("pax", XHeader, 0, b"34 SCHILY.xattr.user.origin=build\n")
        .member("usr/lib/libfat.so.1", Regular, 0o750, &build_of_libfat(0))
        .member("usr/lib/libtwin.so", Link, 0o750, b"usr/lib/libfat.so.1")
        .symlink("usr/lib/libfat.so", "/lib/libfat.so.1")
        .file("usr/lib/libold.so", &build_of_libfat(1));
    image.add(base.file("etc/motd", &noise(1, 5000))).add(libraries);
    image.add(Layer::default().file("lib/libold.so", &build_of_libfat(2)));
    image.umoci(&["config", "--config.env", "A=b", "--config.label", "maker=test"]).succeeds();
    image
}

/// By name, each member's header without its size, its PAX records, and its contents.
fn members(layer: &Path) -> BTreeMap<PathBuf, (String, Vec<u8>)> {
    let mut tar = tar::Archive::new(flate2::read::MultiGzDecoder::new(File::open(layer).unwrap()));
    let describe = |mut entry: tar::Entry<'_, _>| {
        let header = entry.header().clone();
        let records = entry.pax_extensions().unwrap().into_iter().flatten().map(Result::unwrap);
        let records = Vec::from_iter(
            records.map(|record| format!("{:?}={:?}", record.key(), record.value())),
        );
        let numbers = [header.uid(), header.gid(), header.mtime(), header.mode().map(u64::from)]
            .map(Result::unwrap);
        let facts =
            format!("{:?} {numbers:?} {:?}", header.entry_type(), entry.link_name().unwrap());
        let facts =
            if header.entry_type() == Link { facts } else { format!("{facts} {records:?}") };
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents).unwrap();
        (entry.path().unwrap().into_owned(), (facts, contents))
    };
    tar.entries().unwrap().map(Result::unwrap).map(describe).collect()
}

#[test]
fn only_layers_with_gpu_code_change_and_all_else_is_kept() {
    require!(IMAGE_TOOLS);
    let dir = scratch();
    let (old, new) = (three_layers(dir.path()), Image(dir.path().join("small")));
    for output in ["small", "again"] {
        kpack_in(dir.path(), &format!("slim image --target gfx1100 -o {output}")).succeeds();
    }
    assert_same(&files(&dir.path().join("again")), &files(&new.0));
    assert_eq!(new.manifest()["layers"][0], old.manifest()["layers"][0]);
    let [mut before, after] = [&old, &new].map(|image| members(&image.layers()[1]));
    // The library that a later layer hides really goes.
    before.remove(Path::new("usr/lib/libold.so")).unwrap();
    let facts = |members: &BTreeMap<PathBuf, (String, _)>| {
        Vec::from_iter(members.iter().map(|(name, member)| (name.clone(), member.0.clone())))
    };
    assert_eq!(facts(&after), facts(&before));
    let library = &after[Path::new("usr/lib/libfat.so.1")];
    assert!(library.0.contains("user.origin") && library.1.len() < 50_000, "{}", library.0);
    let [mut before, mut after] =
        [&old, &new].map(|image| read_json(&image.blob(&image.manifest()["config"])));
    assert_ne!(before["rootfs"].take(), after["rootfs"].take());
    assert_eq!(after, before);
    assert_eq!(files(&new.0.join("blobs")).len(), 5);
    assert_mentions(
        &kpack_in(dir.path(), "slim image --target gfx1100 --yes").fails_with(2),
        &["image", "-o"],
    );
}

#[test]
fn each_form_of_image_keeps_its_form_and_loads() {
    require!(IMAGE_TOOLS);
    let dir = scratch();
    let objects = extracted(&three_layers(dir.path()).0, &["--target", "gfx1100"]);
    assert_eq!(objects.len(), 9);
    let forms = [
        ("docker-archive", "", "app:v1"),
        ("oci-archive", "", "v1"),
        ("oci", "--dest-compress-format=zstd ", "v1"),
    ];
    for (form, flags, tag) in forms {
        // skopeo compresses only layers that are plain.
        let source = if form == "oci" { "docker-archive:docker-archive" } else { "oci:image:v1" };
        skopeo_copy(dir.path(), &format!("{flags}{source} {form}:{form}:{tag}"));
        kpack_in(dir.path(), &format!("slim {form} --target gfx1100 --pack -o {form}.small"))
            .succeeds();
        assert_eq!(checked(dir.path(), &format!("{form}.small --target gfx1100"))["ok"], true);
        assert_eq!(checked(dir.path(), &format!("{form}.small --target gfx1030"))["ok"], false);
        if form == "oci" {
            let layer = &Image(dir.path().join("oci.small")).layers()[1];
            assert!(fs::read(layer).unwrap().starts_with(b"\x28\xb5\x2f\xfd"));
        }
        // umoci reads no zstd, so skopeo first decompresses the layers.
        skopeo_copy(
            dir.path(),
            &format!("--dest-decompress {form}:{form}.small:{tag} dir:{form}.plain"),
        );
        skopeo_copy(dir.path(), &format!("dir:{form}.plain oci:{form}.copy:v1"));
        let root = Image(dir.path().join(format!("{form}.copy")))
            .unpack(dir.path().join(format!("{form}.root")));
        assert!(
            load(&root.join("usr/lib/libold.so"), 1, "gfx1100").unwrap()
                == object_of_build(2, 1, "gfx1100")
        );
        assert!(root.join("usr/lib/.kpack/libkpack_hip.so").is_file());
    }
}

#[test]
fn a_tar_or_zip_of_an_install_gives_what_its_folder_gives() {
    require!(ZIP, ZSTD);
    let dir = scratch();
    let shell = |line: String| tool("bash").current_dir(dir.path()).args(["-ec", &line]).succeeds();
    put(dir.path().join("app/lib/librocblas.so.4"), build_of_libfat(0));
    put(dir.path().join(format!("app/{}/notes", "long".repeat(40))), "text");
    put_database(&dir.path().join("app/lib/rocblas/library"), &["gfx1030", "gfx1100"]);
    shell("ln -s librocblas.so.4 app/lib/librocblas.so".into());
    kpack_in(dir.path(), "slim app --target gfx1100 --pack -o expected").succeeds();
    for name in ["a.tar", "a.tgz", "a.tar.zst", "a.zip"] {
        let (pack, unpack) = match name {
            "a.zip" => {
                (format!("zip -qry {name} app"), format!("unzip -q small/{name} -d {name}.d"))
            }
            _ => (
                format!("tar -caf {name} app"),
                format!("mkdir {name}.d; tar -xf small/{name} -C {name}.d"),
            ),
        };
        shell(format!("mkdir -p small; {pack}"));
        kpack_in(dir.path(), &format!("slim {name} --target gfx1100 --pack -o small/{name}"))
            .succeeds();
        shell(format!(
            "{unpack}; test -L {name}.d/app/lib/librocblas.so; cmp -n 2 {name} small/{name}"
        ));
        assert_same(
            &files(&dir.path().join(format!("{name}.d/app"))),
            &files(&dir.path().join("expected")),
        );
    }
    put(dir.path().join("a.tar.xz"), b"\xfd7zXZ\0 and so on");
    assert_mentions(
        &kpack_in(dir.path(), "slim a.tar.xz --target gfx1100 -o b").fails_with(1),
        &["a.tar.xz", "gzip or zstd"],
    );
}

#[test]
fn the_merged_view_is_umocis() {
    require!(IMAGE_TOOLS);
    for seed in 0..12 {
        let dir = scratch();
        let image = Image::new(dir.path().join("image"));
        let mut dice = noise(seed, 400).into_iter().map(usize::from);
        let mut roll = |sides: usize| dice.next().unwrap() % sides;
        for _ in 0..3 {
            let mut layer =
                Layer::default().member("a/b", Directory, 0o755, b"").symlink("link", "a/b");
            let mut used = Vec::new();
            for _ in 0..5 {
                let (folder, name) =
                    (["a", "a/b", "c"][roll(3)], ["libx.so", "liby.so", "z"][roll(3)]);
                let path = format!("{folder}/{name}");
                if used.contains(&path) {
                    continue;
                }
                let spelled =
                    if roll(2) == 0 { path.replace("a/b/", "link/") } else { path.clone() };
                layer = match roll(8) {
                    0 => layer.file(&format!("{folder}/.wh.{name}"), b""),
                    1 if folder != "a" => layer.file(&format!("{folder}/.wh..wh..opq"), b""),
                    2 => layer.symlink(&spelled, "libw.so"),
                    3 => layer.file(&spelled, &noise(seed, 100 + roll(200))),
                    4 => layer.file(&spelled, &build_of_libfat(roll(3) as u8)).member(
                        &format!("{folder}/libw.so"),
                        Link,
                        0o755,
                        path.as_bytes(),
                    ),
                    _ => layer.file(&spelled, &build_of_libfat(roll(3) as u8)),
                };
                used.push(path);
            }
            image.add(layer);
        }
        let root = image.unpack(dir.path().join("root"));
        let sizes = ["image", "root"].map(|input| {
            let report: Value = serde_json::from_str(
                &kpack_in(dir.path(), &format!("size --json {input}")).succeeds(),
            )
            .unwrap();
            report["on_disk"].clone()
        });
        assert_eq!(sizes[0], sizes[1], "seed {seed}");
        kpack_in(dir.path(), "slim image --target gfx1100 -o small").succeeds();
        kpack_in(dir.path(), "slim root --target gfx1100 --yes").succeeds();
        let small = Image(dir.path().join("small"));
        assert_same(&files(&small.unpack(dir.path().join("small root"))), &files(&root));
        let stored = small.layers().into_iter().flat_map(|layer| members(&layer).into_values());
        assert!(stored.map(|member| member.1.len()).max() < Some(50_000), "seed {seed}");
    }
}

#[test]
fn the_images_own_override_counts() {
    require!(IMAGE_TOOLS);
    let dir = scratch();
    let image = three_layers(dir.path());
    assert_eq!(causes(dir.path(), "image --target 780M"), ["not_built_for_gpu"]);
    image.umoci(&["config", "--config.env", "HSA_OVERRIDE_GFX_VERSION=11.0.0"]).succeeds();
    kpack_in(dir.path(), "slim image --target 780M -o small").succeeds();
    let report = checked(dir.path(), "small --target 780M");
    assert_eq!(
        (&report["ok"], &report["components"][0]["path"]),
        (&json!(true), &json!("small/usr/lib/libfat.so.1"))
    );
}

#[test]
fn an_unusual_override_keeps_its_code_and_a_layer_needs_no_padding() {
    require!(IMAGE_TOOLS);
    let dir = scratch();
    put(dir.path().join("root/libfat.so"), build_of_libfat(0));
    let image = Image::of_root(&dir.path().join("root"), dir.path().join("image"));
    image.umoci(&["config", "--config.env", "HSA_OVERRIDE_GFX_VERSION=10.3.0"]).succeeds();
    kpack_in(dir.path(), "slim image --target gfx1100 -o small").succeeds();
    let root = Image(dir.path().join("small")).unpack(dir.path().join("small root"));
    assert_eq!(checked(&root, ".")["runs_on"], json!(["gfx1030", "gfx1100"]));

    put(dir.path().join("a.zip"), b"PK\x03\x04");
    put(dir.path().join("a.txz"), b"\xfd7zXZ\0");
    let layer = image.layers()[0].file_name().unwrap().to_str().unwrap().to_owned();
    assert_mentions(
        &kpack_in(dir.path(), "scan .").notes(),
        &["a.zip: not examined", "a.txz: not examined", &layer],
    );
}

#[test]
fn each_image_of_an_index_is_slimmed_and_a_false_attestation_goes() {
    require!(IMAGE_TOOLS);
    let dir = scratch();
    let image = three_layers(dir.path());
    image.umoci(&["tag"]).arg("old").succeeds();
    image.add(Layer::default().file("opt/libnew.so", &build_of_libfat(1)));
    let add_blob = |value: &Value, kind: &str| {
        put(dir.path().join("blob"), value.to_string());
        let digest = tool("sha256sum").arg(dir.path().join("blob")).succeeds()[..64].to_owned();
        let descriptor = json!({"mediaType": kind, "digest": format!("sha256:{digest}"), "size": value.to_string().len()});
        fs::rename(dir.path().join("blob"), image.blob(&descriptor)).unwrap();
        descriptor
    };
    let statement =
        add_blob(&json!({"predicateType": "provenance"}), "application/vnd.in-toto+json");
    let manifest = json!({"schemaVersion": 2, "config": add_blob(&json!({}), "application/vnd.oci.empty.v1+json"), "layers": [statement]});
    let mut attestation = add_blob(&manifest, "application/vnd.oci.image.manifest.v1+json");
    let mut index = image.index();
    attestation["annotations"] =
        json!({"vnd.docker.reference.digest": index["manifests"][0]["digest"]});
    index["manifests"].as_array_mut().unwrap().push(attestation.clone());
    put(image.0.join("index.json"), index.to_string());

    let notes = kpack_in(dir.path(), "slim image --target gfx1100 -o small").notes();
    assert_mentions(&notes, &["attestation", attestation["digest"].as_str().unwrap()]);
    let small = Image(dir.path().join("small"));
    assert_eq!(small.index()["manifests"].as_array().unwrap().len(), 2);
    assert!(!small.blob(&statement).exists());
    for tag in ["old", "v1"] {
        skopeo_copy(dir.path(), &format!("oci:small:{tag} oci:{tag}:v1"));
        let root = Image(dir.path().join(tag)).unpack(dir.path().join(format!("{tag}.root")));
        assert_eq!(checked(dir.path(), &format!("{tag}.root"))["runs_on"], json!(["gfx1100"]));
        assert_eq!(root.join("opt/libnew.so").exists(), tag == "v1");
    }
}

#[test]
fn a_bad_image_is_refused_by_name_and_nothing_is_written() {
    require!(IMAGE_TOOLS);
    let dir = scratch();
    let refused = |input: &str, words: &[&str]| {
        for line in ["slim --target gfx1100 -o out", "list", "size"] {
            assert_mentions(&kpack_in(dir.path(), &format!("{line} {input}")).fails_with(1), words);
        }
        assert!(!dir.path().join("out").exists());
    };
    let layers = three_layers(dir.path()).layers();
    let (name, whole) =
        (layers[1].file_name().unwrap().to_str().unwrap(), fs::read(&layers[1]).unwrap());
    fs::write(&layers[1], &whole[..whole.len() / 2]).unwrap();
    refused("image", &[name, "cut short"]);
    fs::write(&layers[1], fs::read(&layers[2]).unwrap()).unwrap();
    refused("image", &[name, "digest"]);

    let library = || Layer::default().file("libfat.so", &build_of_libfat(0));
    put(dir.path().join("up.tar"), library().file("a/../../escaped", b"x").finish());
    refused("up.tar", &["up.tar", "escaped", "leads outside"]);
    put(dir.path().join("cut.tar"), &library().finish()[..60_000]);
    refused("cut.tar", &["cut.tar", "cut short"]);

    put(dir.path().join("two.tar"), [library().finish(), library().finish()].concat());
    refused("two.tar", &["two.tar", "several are joined"]);

    // A link to a folder of this machine leads to that folder of the archive.
    let through = library().symlink("out", dir.path().to_str().unwrap()).file("out/escaped", b"x");
    put(dir.path().join("link.tar"), through.finish());
    kpack_in(dir.path(), "slim link.tar --target gfx1100 -o small.tar").succeeds();
    assert!(!dir.path().join("escaped").exists());
}
