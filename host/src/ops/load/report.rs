//! What loading tells its caller. Times are in milliseconds.

use serde::Serialize;

/// Whether code loads on the GPUs present.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LoadReport {
    /// Whether some object loaded, and none failed.
    pub ok: bool,
    /// The path of the HSA runtime.
    pub runtime: String,
    /// How long that took to start.
    pub start_ms: f64,
    /// How long it took to shut down.
    pub shut_down_ms: f64,
    /// Each GPU that was tried.
    pub gpus: Vec<LoadedGpu>,
}

/// What loaded on one GPU.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LoadedGpu {
    /// Its place in the runtime's list.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// Its target.
    pub target: String,
    /// The objects that loaded.
    pub objects: Vec<LoadedObject>,
    /// Keys with no code for this GPU that are no failure.
    pub skipped: Vec<String>,
    /// Why the other objects did not load.
    pub errors: Vec<String>,
}

/// One object that was loaded, and the time of each step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub struct LoadedObject {
    pub key: String,
    pub target: String,
    pub path: String,
    pub size: u64,
    pub read_ms: f64,
    pub load_ms: f64,
    pub freeze_ms: f64,
    pub find_ms: f64,
    pub unload_ms: f64,
    pub kernels: Vec<LoadedKernel>,
}

/// A kernel as the HSA runtime found it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are those of the code object's metadata")]
pub struct LoadedKernel {
    pub name: String,
    pub address: u64,
    pub kernarg_segment_size: u32,
    pub group_segment_fixed_size: u32,
    pub private_segment_fixed_size: u32,
}
