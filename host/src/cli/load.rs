//! `kpack load`

mod sources;

use std::path::{Path, PathBuf};
use std::time::Instant;

use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};
use kpack_hsa::{Code, Gpu, Runtime};
use serde::Serialize;
use sources::{Item, Sources};

use super::terminal::{self, count};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A split or fat binary, an archive, a bundle, a code object, or a directory of them
    path: PathBuf,
    /// Only this key, such as lib/libfoo.so#0
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// Only this GPU, as `kpack doctor` numbers them under HSA [default: each]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// The address of an external variable
    #[arg(long, value_name = "NAME=ADDR", value_parser = kpack_pack::flags::definition)]
    define: Vec<(String, u64)>,
    /// Print one object with the times, and every kernel's address and sizes
    #[arg(long)]
    json: bool,
}

/// Whether code loads on the GPUs present.
#[derive(Serialize)]
#[serde(rename = "LoadReport")]
struct Report {
    ok: bool,
    runtime: String,
    start_ms: f64,
    shut_down_ms: f64,
    gpus: Vec<GpuReport>,
}

/// What loaded on one GPU.
#[derive(Default, Serialize)]
#[serde(rename = "LoadedGpu")]
struct GpuReport {
    index: usize,
    name: String,
    target: String,
    objects: Vec<LoadedObject>,
    /// Keys with no code for this GPU that are no failure.
    skipped: Vec<String>,
    errors: Vec<String>,
}

/// One object that was loaded, and the time of each step.
#[derive(Serialize)]
struct LoadedObject {
    key: String,
    target: String,
    path: String,
    size: u64,
    read_ms: f64,
    load_ms: f64,
    freeze_ms: f64,
    find_ms: f64,
    unload_ms: f64,
    kernels: Vec<FoundKernel>,
}

/// A kernel as the HSA runtime found it.
#[derive(Serialize)]
#[serde(rename = "LoadedKernel")]
struct FoundKernel {
    name: String,
    address: u64,
    kernarg_segment_size: u32,
    group_segment_fixed_size: u32,
    private_segment_fixed_size: u32,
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
fn load(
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
        frozen.kernel(name).map(|kernel| FoundKernel {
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
    sources: &Sources,
    index: usize,
    gpu: &Gpu<'_>,
    externals: &Externals<'_>,
) -> Result<GpuReport> {
    let name = gpu.name().to_owned();
    let target = gpu.target().to_owned();
    let mut report = GpuReport { index, name, target, ..GpuReport::default() };
    let mut missing = Vec::new();
    sources.visit(gpu, &mut |item| {
        match item {
            Item::Missing(error) => missing.push(error.to_string()),
            Item::NotNeeded(error) => report.skipped.push(error.to_string()),
            Item::Code(file, read) => {
                let mut watch = Stopwatch::start();
                match read()
                    .map(|code| load(gpu, file, &code, externals, watch.lap()).in_file(file))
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

fn table(objects: &[LoadedObject]) -> String {
    let row = |key: &str, target: &str, objects: &[LoadedObject]| {
        let time = |step: fn(&LoadedObject) -> f64| {
            format!("{:.2}", objects.iter().map(step).sum::<f64>())
        };
        [
            key.to_owned(),
            target.to_owned(),
            terminal::size(objects.iter().map(|object| object.size).sum()),
            objects.iter().map(|object| object.kernels.len()).sum::<usize>().to_string(),
            time(|object| object.read_ms),
            time(|object| object.load_ms),
            time(|object| object.freeze_ms),
            time(|object| object.find_ms),
            time(|object| object.unload_ms),
        ]
    };
    let each =
        objects.iter().map(|object| row(&object.key, &object.target, std::slice::from_ref(object)));
    let total = (objects.len() > 1).then(|| row("total", "", objects));
    let heading =
        ["key", "target", ">size", ">kernels", ">read", ">load", ">freeze", ">find", ">unload"];
    terminal::table(heading, each.chain(total))
}

fn show(report: &Report) -> Result<()> {
    terminal::print(format_args!("{} started in {:.2} ms", report.runtime, report.start_ms))?;
    for gpu in &report.gpus {
        terminal::print(format_args!("\nGPU {}: {} {}", gpu.index, gpu.target, gpu.name))?;
        let is_empty = gpu.objects.is_empty();
        terminal::print(if is_empty { "nothing was loaded".into() } else { table(&gpu.objects) })?;
    }
    let objects = || report.gpus.iter().flat_map(|gpu| &gpu.objects);
    terminal::print(format_args!(
        "\nFroze {} with {}; shut down in {:.2} ms. Times are in milliseconds",
        count(objects().count(), "object", "objects"),
        count(objects().map(|object| object.kernels.len()).sum(), "kernel", "kernels"),
        report.shut_down_ms
    ))
}

/// A library's hundred bundles tend to fail alike, so only the first few are spelled out.
fn complain(level: &str, gpu: usize, messages: &[String], shown: usize) {
    for message in messages.iter().take(shown) {
        terminal::complain(level, format_args!("GPU {gpu}: {message}"));
    }
    if messages.len() > shown {
        let more = messages.len() - shown;
        terminal::note(format_args!("GPU {gpu}: and {more} more; --json lists them"));
    }
}

fn load_on_gpus(
    runtime: &Runtime,
    sources: &Sources,
    arguments: &Arguments,
) -> Result<Vec<GpuReport>> {
    let gpus = runtime.gpus()?;
    let only = arguments.gpu;
    let externals: Vec<_> = arguments.define.iter().map(|(name, at)| (&**name, *at)).collect();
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

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let sources = Sources::list(&arguments.path, arguments.key.clone())?;
    let mut watch = Stopwatch::start();
    let runtime = Runtime::start()?;
    let start_ms = watch.lap();
    let path = runtime.path().display().to_string();
    let gpus = load_on_gpus(&runtime, &sources, &arguments)?;
    watch.lap();
    drop(runtime);
    let shut_down_ms = watch.lap();

    let failure = match gpus.iter().map(|gpu| gpu.errors.len()).sum() {
        0 if gpus.iter().any(|gpu| !gpu.objects.is_empty()) => None,
        0 => Some("it has no code for any GPU here".to_owned()),
        errors => Some(format!("{} did not load", count(errors, "object", "objects"))),
    };
    let report = Report { ok: failure.is_none(), runtime: path, start_ms, shut_down_ms, gpus };
    if arguments.json {
        terminal::print_json(&report)?;
    } else {
        show(&report)?;
        for gpu in &report.gpus {
            complain("note", gpu.index, &gpu.skipped, 1);
            complain("error", gpu.index, &gpu.errors, 5);
        }
    }
    failure.map_or(Ok(()), |cause| Err(Refusal::Other.because(cause).in_file(arguments.path)))
}
