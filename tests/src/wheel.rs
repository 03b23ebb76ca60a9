//! Building small wheels, splitting them and reading the results.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::product::{asset, kpack, scratch};

/// The test wheel's compatibility tag.
pub const TAG: &str = "cp312-cp312-linux_x86_64";
/// Its file name, which the host wheel keeps.
pub const HOST: &str = "my_pkg-1.0+rocm7-cp312-cp312-linux_x86_64.whl";
/// Its `.dist-info` folder.
pub const INFO: &str = "my_pkg-1.0+rocm7.dist-info";
/// Its `METADATA` file.
pub const METADATA: &str =
    "Metadata-Version: 2.1\nName: My-Pkg\nVersion: 1.0+rocm7\n\nName: only prose\n";
/// Its fat library.
pub const LIBRARY: &str = "pkg/lib/libfat.so";
/// Its kernel database files, each with the device whose wheel must get it.
pub const DATABASES: [(&str, &str); 6] = [
    ("pkg/lib/rocblas/library/Kernels.so-000-gfx90a-xnack+.hsaco", "gfx90a"),
    ("pkg/lib/hipblaslt/library/a,\"b\"_gfx1100.co", "gfx1100"),
    ("pkg/lib/aotriton.images/amd-gfx11xx/k.aks2", "gfx11"),
    ("pkg/lib/aotriton.images/amd-gfx110x/k.aks2", "gfx110x"),
    ("pkg/lib/aotriton.images/amd-gfx120x/k.aks2", "gfx12_0"),
    ("pkg/lib/hipsparselt/library/TensileLibrary_gfx1990.co", "gfx1990"),
];

/// The contents of a wheel's files, by name.
pub type Members = BTreeMap<String, Vec<u8>>;

/// A fat library, databases, and files that must stay.
pub fn members() -> Members {
    let text = [
        ("pkg/__init__.py".to_owned(), "# The package.\n".to_owned()),
        ("pkg/lib/rocblas/library/TensileLibrary_fallback.dat".into(), "for all".into()),
        ("other/rocblas/library/TensileLibrary_gfx906.co".into(), "outside the root".into()),
        (format!("{INFO}/METADATA"), METADATA.into()),
        (format!("{INFO}/WHEEL"), format!("Wheel-Version: 1.0\nTag: {TAG}\nTag: py3-none-any\n")),
        (format!("{INFO}/RECORD"), "stale".into()),
        (format!("{INFO}/RECORD.jws"), "stale".into()),
    ];
    let databases = DATABASES.map(|(name, _)| (name.to_owned(), format!("kernels of {name}")));
    let text = text.into_iter().chain(databases).map(|(name, text)| (name, text.into_bytes()));
    text.chain([(LIBRARY.into(), fs::read(asset("hip/libfat.so")).unwrap())]).collect()
}

/// A wheel in a folder of its own.
#[derive(Debug)]
pub struct Case {
    /// Holds the input and the output.
    pub folder: tempfile::TempDir,
    /// The wheel.
    pub input: PathBuf,
    /// The folder for the split wheels.
    pub out: PathBuf,
}

impl Case {
    /// Libraries get the mode 750, and other files 640.
    pub fn new(members: &Members) -> Self {
        let folder = scratch();
        let input = folder.path().join(HOST);
        let out = folder.path().join("out");
        let mut zip = ZipWriter::new(File::create(&input).unwrap());
        for (name, bytes) in members {
            let mode = if name.ends_with(".so") { 0o750 } else { 0o640 };
            let options = SimpleFileOptions::default().compression_level(Some(1));
            zip.start_file(name, options.unix_permissions(mode)).unwrap();
            zip.write_all(bytes).unwrap();
        }
        zip.finish().unwrap();
        Self { folder, input, out }
    }

    /// The command that splits the wheel.
    pub fn split(&self) -> Command {
        split(&self.input, &self.out, "pkg/")
    }

    /// What the host wheel holds.
    pub fn host(&self) -> Members {
        read(&self.out.join(HOST))
    }

    /// The path of a device's wheel.
    pub fn device(&self, device: &str) -> PathBuf {
        self.out.join(format!("amd_dev_{device}-1.0+rocm7-{TAG}.whl"))
    }
}

/// `kpack wheel split`, with `root` as the overlay root.
pub fn split(input: &Path, out: &Path, root: &str) -> Command {
    let mut command = kpack();
    command.args(["wheel", "split", "--device-package-prefix", "amd-dev", "--overlay-root", root]);
    command.arg("--input").arg(input).arg("--output-dir").arg(out);
    command
}

/// Every file of a wheel.
pub fn read(wheel: &Path) -> Members {
    let mut zip = ZipArchive::new(File::open(wheel).unwrap()).unwrap();
    let member = |at| {
        let mut file = zip.by_index(at).unwrap();
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).unwrap();
        (file.name().unwrap().into_owned(), bytes)
    };
    (0..ZipArchive::new(File::open(wheel).unwrap()).unwrap().len()).map(member).collect()
}

/// A file of the `.dist-info` folder.
pub fn info(members: &Members, file: &str) -> String {
    let found = members.iter().find(|it| it.0.ends_with(&format!(".dist-info/{file}")));
    String::from_utf8(found.unwrap().1.clone()).unwrap()
}
