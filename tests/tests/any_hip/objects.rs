//! The object files that the tests link. Each is compiled once, on first use.

use std::fs;
use std::sync::LazyLock;

use kpack_tests::hip::Clang;
use kpack_tests::product::{asset, scratch};
use kpack_tests::real_hip::{compile_host, compile_module};
use kpack_tests::run::Run;
use kpack_tests::tools::tool;

pub type Object = LazyLock<Vec<u8>>;

const TARGETS: &[&str] = &["gfx900", "gfx90a:xnack-", "gfx90a:xnack+", "gfx1030"];
const GFX900: &[&str] = &["gfx900"];

fn build(clang: Clang) -> Vec<u8> {
    let folder = scratch();
    fs::read(clang.build(folder.path().join("object.o")).unwrap()).unwrap()
}

fn template(step: &str) -> Clang {
    let flags = [format!("-DNAME={step}"), format!("-cuid={step}")];
    compile_module("template", GFX900).flags(flags)
}

/// g++ has the headers of the C++ library.
fn reader(flags: &[&str]) -> Vec<u8> {
    let (folder, source) = (scratch(), asset("src/real_hip/reader.cpp"));
    let object = folder.path().join("object.o");
    tool("g++").args(["-c", "-fPIC"]).args(flags).arg(source).arg("-o").arg(&object).succeeds();
    fs::read(object).unwrap()
}

pub static READER: Object = Object::new(|| reader(&[]));
pub static READER_OLD_ABI: Object = Object::new(|| reader(&["-D_GLIBCXX_USE_CXX11_ABI=0"]));
pub static READER_UNCAUGHT: Object = Object::new(|| reader(&["-DUNCAUGHT"]));
pub static RUN: Object = Object::new(|| build(compile_host("run.c")));
pub static THREADS: Object = Object::new(|| build(compile_host("threads.c")));
pub static OUTSIDER: Object = Object::new(|| build(compile_host("outsider.cpp")));
pub static ROCRAND_CALLS: Object = Object::new(|| build(compile_host("rocrand.cpp")));
pub static ROCSPARSE_CALLS: Object = Object::new(|| build(compile_host("rocsparse.cpp")));

// These two have debug information, so that `strip` and `dwz` have work to do.
pub static FIRST: Object = Object::new(|| build(compile_module("first", TARGETS).flags(DEBUG)));
pub static SECOND: Object = Object::new(|| build(compile_module("second", TARGETS).flags(DEBUG)));
const DEBUG: [&str; 2] = ["-Xarch_host", "-gdwarf-4"];

// These two have debug sections in their GPU code.
pub static FIRST_DEBUG: Object =
    Object::new(|| build(compile_module("first", GFX900).flags(["-g"])));
pub static SECOND_DEBUG: Object =
    Object::new(|| build(compile_module("second", GFX900).flags(["-g"])));

pub static FIRST_REBUILT: Object =
    Object::new(|| build(compile_module("first", GFX900).flags(["-DBUILD=2"])));
pub static FIRST_EXPORTED: Object =
    Object::new(|| build(compile_module("first", GFX900).flags(["-DEXPORT_KERNELS"])));
// Clang exports a variable only under `-fgpu-rdc`, which would also merge the modules.
pub static SECOND_EXPORTED: Object = Object::new(|| {
    let folder = scratch();
    let path = compile_module("second", GFX900).build(folder.path().join("object.o")).unwrap();
    tool("llvm-objcopy").arg("--globalize-symbol=counter").arg(&path).succeeds();
    fs::read(path).unwrap()
});
pub static FIRST_GENERIC: Object = Object::new(|| {
    let module = compile_module("first", &["gfx1030", "gfx10-3-generic"]);
    build(module.flags(["-mcode-object-version=6"]))
});

pub static FIRST_VERSION_6: Object =
    Object::new(|| build(compile_module("first", GFX900).flags(["-mcode-object-version=6"])));
pub static MANAGED: Object = Object::new(|| build(compile_module("managed", GFX900)));
pub static TEMPLATE_HERE: Object = Object::new(|| build(template("fill_here")));
pub static TEMPLATE_THERE: Object = Object::new(|| build(template("fill_there")));
pub static BY_DLSYM: Object = Object::new(|| build(compile_module("by_dlsym", GFX900)));
pub static BY_PROC_ADDRESS: Object =
    Object::new(|| build(compile_module("by_proc_address", GFX900)));
pub static GIVER: Object = Object::new(|| build(compile_module("giver", TARGETS)));
pub static TAKER: Object = Object::new(|| build(compile_host("taker.cpp")));
pub static WRAPPER: Object = Object::new(|| build(compile_host("wrapper.c")));
pub static EXPORTED_FOR_ALL: Object =
    Object::new(|| build(compile_module("first", TARGETS).flags(["-DEXPORT_KERNELS"])));
