//! Kernels for launching, and the packets that reach the stand-in driver's queues.

use std::fs;
use std::path::Path;

use crate::code_objects::link;
use crate::product::asset;
use crate::run::Run;
use crate::tools::tool;

/// Names the file to which the stand-in driver appends each [`Packet`].
pub const PACKET_LOG: &str = "STANDIN_PACKET_LOG";
/// Names a file. While it exists, no kernel of a loaded code object starts or ends.
pub const HOLD: &str = "STANDIN_HOLD";

/// A file of `test_assets/src/dispatch` as a code object of this version.
pub fn code_object(source: &str, processor: &str, version: u8) -> Vec<u8> {
    let mut clang = tool("clang-19");
    clang.current_dir(asset("src/dispatch")).args(["-nogpulib", "-c", source, "-o", "-"]);
    clang.arg(format!("-mcode-object-version={version}"));
    if source.ends_with(".hip") {
        clang.args(["-O2", "-nogpuinc", "--cuda-device-only", "--no-gpu-bundle-output"]);
        return clang.arg(format!("--offload-arch={processor}")).exits_with(0).stdout;
    }
    if source.ends_with(".cl") {
        clang.args(["-O0", "-cl-std=CL2.0", "-cl-no-stdinc"]);
    }
    clang.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={processor}")]);
    link(&clang.exits_with(0).stdout, &[])
}

/// A kernel dispatch packet, as a queue held it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    /// The kernel's symbol.
    pub kernel: String,
    /// Its 64 bytes.
    pub bytes: Vec<u8>,
    /// The argument buffer, as long as the kernel's descriptor states.
    pub arguments: Vec<u8>,
}

impl Packet {
    /// Reads the file that [`PACKET_LOG`] named, and empties it.
    pub fn take_log(path: &Path) -> Vec<Self> {
        let unhex = |text: &str| {
            let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).expect("hex digits");
            (0..text.len()).step_by(2).map(byte).collect()
        };
        let parse = |line: &str| {
            let [kernel, bytes, arguments] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line} is not a packet");
            };
            Self { kernel: kernel.into(), bytes: unhex(bytes), arguments: unhex(arguments) }
        };
        let log = fs::read_to_string(path).expect("the log is there");
        fs::write(path, "").expect("the log is emptied");
        log.lines().map(parse).collect()
    }
}
