//! Which GPUs a bundle must serve.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::path::Path;
use std::sync::OnceLock;

use kpack_base::topology::{self, Node, Topology};
use kpack_core::processor::Processor;
use kpack_core::target::Target;

use crate::runtime::{Function, Status, function};

/// Where `gcnArchName` is in the properties. The function without a suffix has kept its layout.
const TARGET_OFFSET: usize = 396;

static GET_ATTRIBUTES: Function = function!("", "FuncGetAttributes");
static GET_OCCUPANCY: Function = function!("", "OccupancyMaxActiveBlocksPerMultiprocessor");

/// The wrapped calls that [`probe`] makes. They must be looked up before those are redirected.
pub(crate) static PROBES: [&Function; 2] = [&GET_ATTRIBUTES, &GET_OCCUPANCY];

/// What HIP said. It does not change once HIP has started.
static REPORTED: OnceLock<Vec<String>> = OnceLock::new();

/// The target IDs of some GPUs, each once.
#[derive(Debug)]
pub(crate) struct Gpus {
    pub targets: Vec<String>,
    /// Whether HIP has yet to choose them, so that these are only what it may choose.
    pub are_guessed: bool,
}

impl Gpus {
    /// Asks HIP, which starts it.
    pub fn from_hip() -> Self {
        // With no driver HIP fails to start, and only the first call is told why.
        let has_no_driver = || !is_wsl() && Topology::read(topology::SYSTEM.as_ref()).is_err();
        if REPORTED.get().is_none() && !Path::new("/dev/kfd").exists() && has_no_driver() {
            return Self { targets: Vec::new(), are_guessed: false };
        }
        // Asked outside the cell, whose lock must not be held while HIP starts.
        let targets = REPORTED.get().cloned().or_else(ask_hip).unwrap_or_default();
        if !targets.is_empty() {
            let _ = REPORTED.set(targets.clone());
        }
        Self { targets, are_guessed: false }
    }

    /// Does not start HIP: a program may still fork, or choose its GPUs. Each GPU that the driver
    /// lists is given in every mode that it may turn out to have, and so is that of each of `others`.
    pub fn before_hip_starts(others: &[String]) -> Self {
        if REPORTED.get().is_some() || is_wsl() {
            return Self::from_hip();
        }
        let topology = Topology::read(topology::SYSTEM.as_ref()).unwrap_or_default();
        let mut processors: BTreeSet<_> =
            topology.gpus().filter_map(Node::reported_processor).collect();
        for other in others.iter().filter_map(|other| Target::parse(other).ok()) {
            let served = Processor::all().filter(|gpu| {
                let mut names =
                    [gpu.name()].into_iter().chain(gpu.generic().map(|generic| generic.name()));
                !gpu.is_generic() && names.any(|name| name == other.processor())
            });
            processors.extend(served.map(|gpu| gpu.name().to_owned()));
        }
        let modes = ["sramecc-:xnack-", "sramecc-:xnack+", "sramecc+:xnack-", "sramecc+:xnack+"];
        let in_each_mode = |processor: &String| modes.map(|mode| format!("{processor}:{mode}"));
        Self { targets: processors.iter().flat_map(in_each_mode).collect(), are_guessed: true }
    }
}

/// Under WSL there is a GPU, but no topology.
fn is_wsl() -> bool {
    Path::new("/dev/dxg").exists()
}

/// Whether HIP may be a patched 5.7. That knows no generic target, and takes a sibling's code.
pub(crate) fn prefers_siblings() -> bool {
    static SINCE_HIP_5_6: Function = function!("", "StreamGetDevice");
    static SINCE_HIP_6: Function = function!("", "GetDevicePropertiesR0600");
    SINCE_HIP_6.address().is_none() && SINCE_HIP_5_6.address().is_some()
}

/// It may start HIP.
fn is_hip_6() -> bool {
    static GET_VERSION: Function = function!("", "RuntimeGetVersion");
    let mut version = 0;
    // SAFETY: this is the type in HIP's header, and a place for the version.
    unsafe {
        GET_VERSION.get::<unsafe extern "C" fn(*mut c_int) -> Status>().map(|get| get(&mut version))
    };
    version / 10_000_000 == 6
}

fn ask_hip() -> Option<Vec<String>> {
    /// Larger than `hipDeviceProp_t`, which has 792 bytes.
    #[repr(C, align(16))]
    struct Properties([u8; 4096]);

    static COUNT: Function = function!("", "GetDeviceCount");
    static PROPERTIES: Function = function!("", "GetDeviceProperties");
    // SAFETY: these are the types in HIP's header.
    let get_count = unsafe { COUNT.get::<unsafe extern "C" fn(*mut c_int) -> Status>() }?;
    // SAFETY: as above.
    let get_properties =
        unsafe { PROPERTIES.get::<unsafe extern "C" fn(*mut Properties, c_int) -> Status>() }?;

    let mut count = 0;
    // SAFETY: a place for the count.
    if unsafe { get_count(&mut count) } != 0 {
        return None;
    }
    let mut targets = BTreeSet::new();
    for device in 0..count {
        let mut properties = Properties([0; 4096]);
        // SAFETY: a place for the properties, and a device that exists.
        if unsafe { get_properties(&mut properties, device) } == 0 {
            let name = CStr::from_bytes_until_nul(&properties.0[TARGET_OFFSET..]).ok()?;
            targets.insert(name.to_string_lossy().into_owned());
        }
    }
    Some(targets.into_iter().collect())
}

/// Asks whether the GPU of a stream has a kernel's code. HIP 5 crashes if a graph is given a kernel
/// without code, and HIP 7 if one is launched, but both fail safely on this question. HIP 6 is
/// asked another, to which it gives the error that a fat binary's launch gets.
pub(crate) fn probe(kernel: usize, stream: usize) -> Status {
    /// Larger than `hipFuncAttributes`.
    type Attributes = [u64; 32];
    /// The handles below this one stand for a stream of the current GPU.
    const FIRST_STREAM: usize = 3;

    static DEVICE_OF: Function = function!("", "GetStreamDeviceId");
    static GET_DEVICE: Function = function!("", "GetDevice");
    static SET_DEVICE: Function = function!("", "SetDevice");
    // SAFETY: these are the types in HIP's header, and there is room for each result.
    let ask = || unsafe {
        let get = GET_ATTRIBUTES.get::<unsafe extern "C" fn(*mut Attributes, usize) -> Status>()?;
        let get_occupancy =
            GET_OCCUPANCY
                .get::<unsafe extern "C" fn(*mut c_int, usize, c_int, usize) -> Status>()?;
        let set_device = SET_DEVICE.get::<unsafe extern "C" fn(c_int) -> Status>()?;
        let (mut current, mut device) = (0, 0);
        if stream >= FIRST_STREAM {
            GET_DEVICE.get::<unsafe extern "C" fn(*mut c_int) -> Status>()?(&mut current);
            device = DEVICE_OF.get::<unsafe extern "C" fn(usize) -> c_int>()?(stream);
        }
        let is_elsewhere = device >= 0 && device != current && set_device(device) == 0;
        let status = if is_hip_6() {
            get_occupancy(&mut 0, kernel, 1, 0)
        } else {
            get(&mut [0; 32], kernel)
        };
        if is_elsewhere {
            set_device(current);
        }
        Some(status)
    };
    ask().unwrap_or(0)
}
