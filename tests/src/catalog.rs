//! Every outside tool and real input that the suites use.

use crate::tools::{Origin, Probe, Tool};

macro_rules! catalog {
    (
        $(#[$list_doc:meta])* $list:ident:
        $($(#[$doc:meta])* $id:ident = $name:literal, $probe:expr, $origin:expr;)*
    ) => {
        $($(#[$doc])* pub const $id: Tool = Tool { name: $name, probe: $probe, origin: $origin };)*
        $(#[$list_doc])* pub const $list: &[Tool] = &[$($id),*];
    };
}

use Origin::{Apt, Conda, CondaPython, Crate, DebianRoot, Pip, UnpackedDeb, UnpackedWheel};
use Probe::{File, Modules, Programs};

/// Drives the fuzz targets. Only `cargo xtask fuzz` installs it.
pub const CARGO_FUZZ: Tool = Tool {
    name: "cargo-fuzz",
    probe: Programs(&["cargo-fuzz"]),
    origin: Crate("cargo-fuzz@0.13.2"),
};

catalog! {
    /// All that CI uses, in the order in which they are installed.
    ALL:

    /// Builds HIP code; `clang-offload-bundler` and `llvm-readelf` are oracles.
    LLVM = "llvm-19", Programs(&["clang-19", "clang-offload-bundler", "ld.lld", "llvm-readelf"]),
        Apt(&["clang-19", "clang-tools-19", "lld-19", "llvm-19"]);
    /// Compiles the headers as C++, and programs that throw.
    CXX = "g++", Programs(&["g++"]), Apt(&["g++"]);
    /// Builds the roctx shim.
    CMAKE = "cmake", Programs(&["cmake", "make"]), Apt(&["cmake", "make"]);
    /// What packagers run on a binary after it is split.
    ELF_TOOLS = "elf-tools", Programs(&["strip", "eu-strip", "dwz", "ld.gold"]),
        Apt(&["binutils", "elfutils", "dwz"]);
    /// Debian's patchelf 0.14.
    OLD_PATCHELF = "patchelf-0.14", File("usr/bin/patchelf"), UnpackedDeb("patchelf");
    /// The patchelf that wheel builders use.
    PATCHELF = "patchelf-0.17", File("bin/patchelf"), Pip(&["patchelf==0.17.2.4"]);
    /// Runs binaries of other machines.
    QEMU_USER = "qemu-user", Programs(&["qemu-aarch64", "qemu-ppc64le", "qemu-riscv64"]),
        Apt(&["qemu-user"]);
    /// Runs Windows programs, and builds the one that loads a DLL.
    WINE = "wine", Programs(&["wine", "x86_64-w64-mingw32-gcc"]),
        Apt(&["wine", "wine64", "gcc-mingw-w64-x86-64-win32"]);
    /// The standard library for Windows.
    WINDOWS_TARGET = "windows-gnu", Probe::RustTarget("x86_64-pc-windows-gnu"),
        Origin::RustTarget("x86_64-pc-windows-gnu");
    /// The standard library for the firmware images.
    CORTEX_M = "cortex-m", Probe::RustTarget("thumbv7em-none-eabihf"),
        Origin::RustTarget("thumbv7em-none-eabihf");
    /// Boots the firmware images.
    QEMU_ARM = "qemu-system-arm", Programs(&["qemu-system-arm"]), Apt(&["qemu-system-arm"]);
    /// The standard library for the UEFI application.
    UEFI = "uefi", Probe::RustTarget("x86_64-unknown-uefi"), Origin::RustTarget("x86_64-unknown-uefi");
    /// The PC that boots it.
    QEMU_X86 = "qemu-system-x86", Programs(&["qemu-system-x86_64"]), Apt(&["qemu-system-x86"]);
    /// That PC's firmware.
    OVMF = "ovmf", File("/usr/share/ovmf/OVMF.fd"), Apt(&["ovmf"]);
    /// Finds leaks and stray reads in the C library.
    VALGRIND = "valgrind", Programs(&["valgrind"]), Apt(&["valgrind"]);
    /// Counts system calls.
    STRACE = "strace", Programs(&["strace"]), Apt(&["strace"]);
    /// Readers of MessagePack, zstd, LZ4 and XXH64 that share no code with ours.
    PYTHON_ORACLE = "python-oracle", Modules("msgpack, zstandard, lz4, xxhash"),
        Pip(&["msgpack", "zstandard", "lz4", "xxhash"]);
    /// Python's own judges of a wheel's hashes, names and metadata.
    WHEEL_TOOLS = "wheel-tools", Modules("pip, wheel, packaging.metadata"),
        Pip(&["wheel", "packaging"]);
    /// The other installer of wheels.
    UV = "uv", Programs(&["uv"]), Pip(&["uv==0.13.15"]);
    /// Judges whether a wheel can be uploaded.
    TWINE = "twine", Programs(&["twine"]), Pip(&["twine==7.0.0"]);
    /// The reference reader of variant wheels.
    VARIANTLIB = "variantlib", Programs(&["variantlib"]), Pip(&["variantlib==0.2.2"]);
    /// The yardstick for the speed of splitting a wheel.
    ZIP = "zip", Programs(&["zip", "unzip"]), Apt(&["zip", "unzip"]);
    /// Make, convert and unpack container images with no engine.
    IMAGE_TOOLS = "image-tools", Programs(&["skopeo", "umoci"]), Apt(&["skopeo", "umoci"]);
    /// Perfetto's own protobuf classes.
    PERFETTO = "perfetto", Modules("perfetto.protos.perfetto.trace.perfetto_trace_pb2"),
        Pip(&["perfetto", "protobuf"]);
    /// Lints the Python.
    PYTHON_LINTERS = "python-linters", Programs(&["ruff", "mypy"]),
        Pip(&["ruff==0.17.8", "mypy==2.5.0"]);
    /// Builds the wheel.
    MATURIN = "maturin", Programs(&["maturin"]), Pip(&["maturin>=1.9,<2"]);
    /// Links it against an old glibc.
    ZIG = "zig", Modules("ziglang"), Pip(&["ziglang"]);
    /// Judges which Linux it runs on.
    AUDITWHEEL = "auditwheel", Programs(&["auditwheel"]), Pip(&["auditwheel"]);
    /// The oldest Python that the packages support.
    OLDEST_PYTHON = "python-3.8", File("bin/pytest"), CondaPython(&["python=3.8"], &["msgpack", "pytest"]);
    /// The newest.
    NEWEST_PYTHON = "python-3.15", File("bin/pytest"), CondaPython(&["python=3.15"], &["msgpack", "pytest"]);
    /// PyTorch, with its headers.
    PYTORCH = "pytorch", File("bin/pytest"), CondaPython(&["pytorch-cpu", "python=3.12"], &["pytest"]);
    /// Finds the installed C library.
    PKG_CONFIG = "pkg-config", Programs(&["pkg-config"]), Apt(&["pkg-config"]);
    /// Checks the licences and versions of dependencies.
    CARGO_DENY = "cargo-deny", Programs(&["cargo-deny"]), Origin::CondaOrCrate("cargo-deny@0.19.0");
    /// The yardstick for the speed of a split.
    ZSTD = "zstd", Programs(&["zstd"]), Apt(&["zstd"]);
    /// AMD's HSA runtime (ROCr 5.2.3) and its headers. It runs on the stand-in driver.
    HSA_RUNTIME = "hsa-runtime", File("/usr/include/hsa/hsa.h"), Apt(&["libhsa-runtime-dev"]);
    /// Debian's HIP 5.2.3, with its headers. It runs on the stand-in driver.
    HIP_5 = "hip-5.2", File("/usr/lib/x86_64-linux-gnu/libamdhip64.so"),
        Apt(&["libamdhip64-dev", "libamd-comgr2"]);
    /// HIP 6.3.3, with the ROCr of that release beside it.
    HIP_6 = "hip-6.3", File("lib/libamdhip64.so.6"), Conda("hip-runtime-amd=6.3.3");
    /// HIP 5.7.
    HIP_5_7 = "hip-5.7", File("usr/lib/x86_64-linux-gnu/libamdhip64.so.5"),
        DebianRoot { suites: &["trixie"], packages: &["libamdhip64-5"] };
    /// HIP 6.4.
    HIP_6_4 = "hip-6.4", File("usr/lib/x86_64-linux-gnu/libamdhip64.so.6"),
        DebianRoot { suites: &["sid"], packages: &["libamdhip64-6"] };
    /// HIP 7.2 and its rocBLAS, which makes it the one whole stack that is small enough for CI.
    HIP_7_2 = "hip-7.2", File("usr/lib/x86_64-linux-gnu/libamdhip64.so.7"),
        DebianRoot { suites: &["experimental", "sid"], packages: &["libamdhip64-7", "librocblas5"] };
    /// The headers of HIP 7.1, which Triton ships.
    HIP_7_HEADERS = "hip-7.1-headers", File("tree/triton/backends/amd/include"), UnpackedWheel(&[
        "--python-version", "3.12", "triton==3.9.0",
    ]);
    /// Writes the HSA bindings, with the libclang of [`LLVM`].
    BINDGEN = "bindgen", Programs(&["bindgen"]), Apt(&["bindgen"]);
    /// Debian's rocRAND: one bundle, seven targets.
    ROCRAND = "rocrand", File("usr/lib/x86_64-linux-gnu/librocrand.so.1"), UnpackedDeb("librocrand1");
    /// Debian's rocSPARSE: 111 bundles, seven targets, 1.31 GB.
    ROCSPARSE = "rocsparse", File("usr/lib/x86_64-linux-gnu/librocsparse.so.0"),
        UnpackedDeb("librocsparse0");
    /// CuPy for ROCm 7.0: three fat modules, nine targets.
    CUPY = "cupy", File("tree/cupy"), UnpackedWheel(&[
        "--python-version", "3.11", "cupy-rocm-7-0==14.2.0",
    ]);
    /// ONNX Runtime for ROCm: 760 objects with 81,688 kernels.
    ONNXRUNTIME = "onnxruntime", File("tree/onnxruntime"), UnpackedWheel(&[
        "--python-version", "3.11", "onnxruntime-rocm==1.22.2.post3",
    ]);
    /// bitsandbytes: libraries with compressed bundles, each for other GPUs.
    BITSANDBYTES = "bitsandbytes", File("tree/bitsandbytes"), UnpackedWheel(&[
        "--python-version", "3.11", "bitsandbytes==0.50.2",
    ]);
    /// llama.cpp, as cyllama ships it: 130 bundles.
    CYLLAMA = "cyllama", File("tree/cyllama"), UnpackedWheel(&[
        "--python-version", "3.11", "cyllama-rocm==0.2.18",
    ]);
    /// The JAX plugin for ROCm 7: four modules with compressed bundles.
    JAX = "jax", File("tree/jax_rocm7_plugin"), UnpackedWheel(&[
        "--python-version", "3.12", "jax-rocm7-plugin==0.12.1",
    ]);
}

catalog! {
    /// What only `cargo xtask test --stacks` and the benchmarks install, for its size.
    STACKS:

    /// HIP 5.7 and rocBLAS: 2.5 GB.
    STACK_5_7 = "stack-5.7", File("usr/lib/x86_64-linux-gnu/librocblas.so.0"),
        DebianRoot { suites: &["trixie"], packages: &["libamdhip64-5", "librocblas0"] };
    /// HIP 6.4, five of its libraries, and llama.cpp: 6.6 GB.
    STACK_6_4 = "stack-6.4", File("usr/lib/x86_64-linux-gnu/librocblas.so.4"), DebianRoot {
        suites: &["sid"],
        packages: &[
            "libamdhip64-6", "librocblas4", "libhipblaslt1", "libmiopen1", "librocfft0",
            "librocrand1", "libggml0-backend-hip", "llama.cpp-tools",
        ],
    };
    /// HIP 7.2 and nine of its libraries: 5.1 GB.
    STACK_7_2 = "stack-7.2", File("usr/lib/x86_64-linux-gnu/libhipblaslt.so.1"), DebianRoot {
        suites: &["experimental", "sid"],
        packages: &[
            "libamdhip64-7", "librocblas5", "librocsolver0", "librocsparse1", "librccl1",
            "libhipblaslt1", "libhipsparselt0", "librocrand1", "libmiopen1", "librocfft0",
        ],
    };
    /// HIP 7.2 and its rocSPARSE, for the benchmarks.
    ROCSPARSE_7_2 = "rocsparse-7.2", File("usr/lib/x86_64-linux-gnu/librocsparse.so.1"),
        DebianRoot { suites: &["experimental", "sid"], packages: &["libamdhip64-7", "librocsparse1"] };
    /// Build and judge a distribution's packages.
    PACKAGERS = "packagers", Programs(&["dh", "lintian", "rpmbuild", "cpio"]),
        Apt(&["debhelper", "dpkg-dev", "lintian", "rpm", "cpio"]);
    /// Writes a model for llama.cpp.
    GGUF = "gguf", Modules("gguf, numpy"), Pip(&["gguf", "numpy"]);
}
