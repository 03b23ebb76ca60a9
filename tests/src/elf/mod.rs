//! Building, splitting and running ELF programs.

pub mod structure;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::hip::{self, Clang, KERNELS};
use crate::product::{build_dir, kpack, scratch};
use crate::run::Run;
use crate::tools::tool;

/// The GPU that programs run on, unless a test names another.
pub const DEVICE: &str = "gfx1100";

/// A binary that `kpack split` wrote.
#[derive(Debug)]
pub struct Split {
    /// Where it is.
    pub path: PathBuf,
    /// All that the command printed.
    pub report: String,
    /// How many bytes smaller it is than the fat one.
    pub saved: i64,
    _tree: TempDir,
}

/// Splits a binary, and checks the structure of the result.
pub fn split(fat: &Path) -> Split {
    let tree = scratch();
    let output = kpack().arg("split").arg(fat).arg("-o").arg(tree.path()).exits_with(0);
    let path = tree.path().join(fat.file_name().unwrap());
    structure::assert_faithful(fat, &path);
    let len = |path: &Path| fs::metadata(path).unwrap().len().cast_signed();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Split { saved: len(fat) - len(&path), path, report, _tree: tree }
}

/// Runs a program on the stand-in runtime. Returns what it printed, and the objects that it got.
pub fn run_on(program: &Path, isas: &str) -> (String, TempDir) {
    let objects = scratch();
    let library = build_dir().join("librocm_kpack.so");
    (hip::on_device(program, &library, isas, objects.path()).succeeds(), objects)
}

/// The code object for `target` in a compiled unit, as LLVM's tools extract it.
pub fn unbundle(object: &Path, target: &str) -> Vec<u8> {
    let dir = scratch();
    let bundle = dir.path().join("bundle");
    let code = dir.path().join("code");
    let mut objcopy = tool("llvm-objcopy");
    objcopy
        .args(["-O", "binary", "--only-section=.hip_fatbin"])
        .arg(object)
        .arg(&bundle)
        .succeeds();
    tool("clang-offload-bundler")
        .args(["--unbundle", "--type=o", &format!("--targets=hipv4-amdgcn-amd-amdhsa--{target}")])
        .args([format!("--input={}", bundle.display()), format!("--output={}", code.display())])
        .succeeds();
    fs::read(code).unwrap()
}

/// Objects, compiled once, that link into a program in any layout.
#[derive(Debug)]
pub struct Parts {
    /// Holds the objects, and what is linked from them.
    pub dir: TempDir,
    /// The kernels, and a `main` that launches them once it has caught an exception.
    pub application: Vec<PathBuf>,
    /// The stand-in HIP runtime.
    pub runtime: PathBuf,
    /// Each kernel's code object for [`DEVICE`].
    code: Vec<Vec<u8>>,
}

impl Parts {
    /// Compiles the objects, with these flags for the host code.
    pub fn compile(host_flags: &[&str]) -> Self {
        let dir = scratch();
        let host = |source: &str| {
            Clang::compile(source)
                .flags(host_flags)
                .build(dir.path().join(source).with_extension("o"))
        };
        let mut application = padded_kernels(dir.path(), |clang| clang);
        let code = application.iter().take(KERNELS.len()).map(|it| unbundle(it, DEVICE)).collect();
        application.push(host("throw.cpp").unwrap());
        let runtime = host("runtime.c").unwrap();
        Self { dir, application, runtime, code }
    }

    /// Links the application, as a program or as a library, with the runtime or its substitute.
    pub fn link(&self, runtime: &Path, linker: &str, flags: &[&str]) -> PathBuf {
        let link = Clang::link(&self.application).flags([runtime]).linker(linker).flags(flags);
        link.flags(["-lstdc++"]).build(self.dir.path().join("fat")).unwrap()
    }

    /// Runs a split program, or a split library's `main`, and checks each kernel's code object.
    pub fn assert_loads(&self, binary: &Path, is_library: bool) {
        let program = if is_library {
            Clang::link([binary]).linker("lld").build(self.dir.path().join("caller")).unwrap()
        } else {
            binary.to_owned()
        };
        let (output, objects) = run_on(&program, DEVICE);
        for (kernel, code) in KERNELS.iter().zip(&self.code) {
            let got = fs::read(objects.path().join(kernel)).ok();
            assert!(got.as_ref() == Some(code), "{kernel} got other code:\n{output}");
        }
    }
}

/// The kernels for two GPUs, then padding that lets even 64 KiB pages be cut from their section.
pub fn padded_kernels(dir: &Path, adjust: impl Fn(Clang) -> Clang) -> Vec<PathBuf> {
    let mut objects = hip::compile_kernels(dir, &["gfx900", DEVICE], &adjust).unwrap();
    let source = dir.join("padding.c");
    let text = "__attribute__((section(\".hip_fatbin\"), used)) static const char pad[1 << 17];";
    fs::write(&source, text).unwrap();
    objects.push(adjust(Clang::compile(source)).build(dir.join("padding.o")).unwrap());
    objects
}

/// Runs a program that holds `probe.c`: wrapper N must be packed, with index N and the marker.
pub fn assert_probe_sees_marker(run: &mut Command, binary: &Path) {
    let bytes = fs::read(binary).unwrap();
    let section = structure::section(&bytes, structure::MARKER);
    let marker = bytes[section].split(|&byte| byte == 0).next().unwrap();
    assert!(String::from_utf8_lossy(marker).contains("kpack_search_paths"));
    let line = |n| [format!("HIPK {n} ").as_bytes(), marker, b"\n"].concat();
    let expected: Vec<u8> = (0..KERNELS.len()).flat_map(line).collect();
    assert_eq!(
        run.exits_with(0).stdout.escape_ascii().to_string(),
        expected.escape_ascii().to_string()
    );
}

/// A plain bundle of exactly `len` bytes with one object for [`DEVICE`], and that object.
pub fn bundle(len: usize, seed: u8) -> (Vec<u8>, Vec<u8>) {
    let id = format!("hipv4-amdgcn-amd-amdhsa--{DEVICE}");
    let header_len = 24 + 4 * 8 + id.len();
    let code: Vec<u8> = (header_len..len).map(|n| (n % 251) as u8 ^ seed).collect();
    let fields = [1, header_len, code.len(), id.len()].map(|it| (it as u64).to_le_bytes()).concat();
    ([b"__CLANG_OFFLOAD_BUNDLE__", &fields[..], id.as_bytes(), &code].concat(), code)
}

/// The link of `synthetic.c` and the stand-in runtime around these section bytes.
pub fn synthetic(dir: &Path, section: &[u8], align: usize, wrappers: &[usize]) -> Clang {
    let bundles = dir.join("bundles");
    let runtime = dir.join("runtime.o");
    fs::write(&bundles, section).unwrap();
    if !runtime.exists() {
        Clang::compile("runtime.c").build(&runtime).unwrap();
    }
    let starts: String = wrappers.iter().map(|offset| format!("AT({offset}) ")).collect();
    Clang::link([runtime]).flags(["-fPIC", "synthetic.c"]).flags([
        format!("-DBUNDLES=\"{}\"", bundles.display()),
        format!("-DALIGN={align}"),
        format!("-DSTARTS={starts}"),
    ])
}
