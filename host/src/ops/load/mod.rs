//! Loading code onto the GPUs present, through HSA, and timing each step.

mod report;
mod sources;

use std::path::Path;
use std::time::Instant;

use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};
use kpack_hsa::{Code, Gpu, Runtime};
use kpack_install::Install;
pub use report::{LoadReport, LoadedGpu, LoadedKernel, LoadedObject};
use sources::{Item, Sources};

/// What to [`load`], and where.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Only this key, such as lib/libfoo.so#0
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// Only this GPU, as `kpack doctor` numbers them under HSA. The default is each
    #[arg(long, value_name = "N")]
    pub gpu: Option<usize>,
    /// The address of an external variable
    #[arg(long, value_name = "NAME=ADDR", value_parser = kpack_pack::flags::definition)]
    pub define: Vec<(String, u64)>,
}

/// Takes each object at `path` to its kernels on each GPU, and unloads it. Code that does not load
/// is in the report. This starts the HSA runtime, which aborts the process on some GPUs.
///
/// ```no_run
/// let report = kpack_host::ops::load("out/librocrand.so.1".as_ref(), &Default::default())?;
/// println!("{} objects", report.gpus[0].objects.len());
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn load(path: &Path, options: &LoadOptions) -> Result<LoadReport> {
    let install = Install::as_it_lies(path, 0, &Default::default())?;
    let sources = Sources::list(&install, options.key.clone())?;
    let mut watch = Stopwatch::start();
    let runtime = Runtime::start()?;
    let start_ms = watch.lap();
    let path = runtime.path().display().to_string();
    let gpus = load_on_gpus(&runtime, &sources, options)?;
    watch.lap();
    drop(runtime);
    let ok = gpus.iter().all(|gpu| gpu.errors.is_empty())
        && gpus.iter().any(|gpu| !gpu.objects.is_empty());
    Ok(LoadReport { ok, runtime: path, start_ms, shut_down_ms: watch.lap(), gpus })
}

type Externals<'a> = [(&'a str, u64)];

struct Stopwatch(Instant);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now())
    }

    /// The milliseconds since the last lap.
    fn lap(&mut self) -> f64 {
        let began = std::mem::replace(&mut self.0, Instant::now());
        (self.0 - began).as_micros() as f64 / 1e3
    }
}

/// Takes one object all the way to its kernels, and unloads it.
fn load_object(
    gpu: &Gpu<'_>,
    file: &Path,
    code: &Code,
    externals: &Externals<'_>,
    read_ms: f64,
) -> Result<LoadedObject> {
    let names = code.kernels();
    let mut watch = Stopwatch::start();
    let executable = gpu.load_with_externals(code, externals)?;
    let load_ms = watch.lap();
    let frozen = executable.freeze()?;
    let freeze_ms = watch.lap();
    let find = |name: &str| {
        frozen.kernel(name).map(|kernel| LoadedKernel {
            name: name.to_owned(),
            address: kernel.address,
            kernarg_segment_size: kernel.kernarg_size,
            group_segment_fixed_size: kernel.group_size,
            private_segment_fixed_size: kernel.private_size,
        })
    };
    let kernels = names.into_iter().map(find).collect::<Result<_>>()?;
    let find_ms = watch.lap();
    frozen.unload()?;
    Ok(LoadedObject {
        unload_ms: watch.lap(),
        key: code.name().to_owned(),
        target: code.identity().to_string(),
        path: file.display().to_string(),
        size: code.bytes().len() as u64,
        read_ms,
        load_ms,
        freeze_ms,
        find_ms,
        kernels,
    })
}

fn load_all(
    sources: &Sources<'_>,
    index: usize,
    gpu: &Gpu<'_>,
    externals: &Externals<'_>,
) -> Result<LoadedGpu> {
    let name = gpu.name().to_owned();
    let target = gpu.target().to_owned();
    let mut report = LoadedGpu { index, name, target, ..LoadedGpu::default() };
    let mut missing = Vec::new();
    sources.visit(gpu, &mut |item| {
        match item {
            Item::Missing(error) => missing.push(error.to_string()),
            Item::NotNeeded(error) => report.skipped.push(error.to_string()),
            Item::Code(file, read) => {
                let mut watch = Stopwatch::start();
                match read()
                    .map(|code| load_object(gpu, file, &code, externals, watch.lap()).in_file(file))
                {
                    Ok(Ok(loaded)) => report.objects.push(loaded),
                    Err(error) if is_absence(&error) => missing.push(error.to_string()),
                    Ok(Err(error)) | Err(error) => report.errors.push(error.to_string()),
                }
            }
        }
        Ok(())
    })?;
    // HIP passes over a GPU for which nothing is installed, such as the one in a desktop's CPU.
    let list = if report.objects.is_empty() { &mut report.skipped } else { &mut report.errors };
    list.extend(missing);
    Ok(report)
}

fn is_absence(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::ArchiveNotFound | ErrorKind::TargetNotFound)
}

fn load_on_gpus(
    runtime: &Runtime,
    sources: &Sources<'_>,
    options: &LoadOptions,
) -> Result<Vec<LoadedGpu>> {
    let gpus = runtime.gpus()?;
    let only = options.gpu;
    let externals: Vec<_> = options.define.iter().map(|(name, at)| (&**name, *at)).collect();
    let chosen =
        gpus.iter().enumerate().filter(|&(index, _)| only.is_none_or(|only| only == index));
    let reports: Vec<_> = chosen
        .map(|(index, gpu)| load_all(sources, index, gpu, &externals))
        .collect::<Result<_>>()?;
    let cause = match only {
        _ if !reports.is_empty() => return Ok(reports),
        Some(index) if !gpus.is_empty() => {
            format!("there is no GPU {index}; the last is GPU {}", gpus.len() - 1)
        }
        _ => "the HSA runtime lists no GPU; `kpack doctor` may tell why".to_owned(),
    };
    Err(Refusal::Other.because(cause))
}
