//! `cargo xtask bench`. A group is one file with a `run`, named in [`Group`].

mod binaries;
mod choices;
mod context;
mod databases;
mod decoder;
mod dense;
mod device;
mod embedded;
mod harness;
mod hip;
mod installs;
mod load;
mod packaging;
mod probe;
mod python;
mod report;
mod scaling;
mod schemes;
mod slim;
mod split;
mod synthetic;
mod tracing;
mod warm;
mod wheel;

use std::cell::OnceCell;
use std::env;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use kpack_tests::peer::Peer;
use kpack_tests::product::{cargo, target_dir};

use self::context::Bench;
pub use self::probe::Probe;
use self::report::Report;
use crate::library::Library;
use crate::shell;

#[derive(clap::Args)]
pub struct Options {
    /// A checkout of AMD's rocm-kpack, with its shared library built in PATH/build
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// Also time AMD's split, once; it takes minutes
    #[arg(long, requires = "peer")]
    peer_split: bool,
    /// The command of an earlier release, built as it shipped, to compare packing with
    #[arg(long, value_name = "PATH")]
    earlier: Option<PathBuf>,
    /// Samples per figure; slow work takes fewer
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// What to measure [default: all]
    groups: Vec<Group>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// Splitting rocSPARSE
    Split,
    /// Opening and fetching from its gfx1030 archive
    Load,
    /// What a warm `kpack_load_code_object` adds to the read and the decode
    Warm,
    /// Starting and launching through the shim of `--any-hip`, on real HIP runtimes
    Hip,
    /// Ten times the entries
    Scaling,
    /// Splitting the CuPy wheel
    Wheel,
    /// The Python package, from its wheel
    Python,
    /// Labelling PyTorch's operators
    Operators,
    /// Parsing and converting KFD events
    Tracing,
    /// Device memory with a thousand times the ranges
    Device,
    /// The size and stack of the firmware images
    Firmware,
    /// The core's zstd decoder
    Decoder,
    /// Placing rocSPARSE's objects
    Placement,
    /// Scanning 100,000 files
    Scan,
    /// Checking split rocSPARSE
    Check,
    /// Checking and listing ten times the binaries
    Binaries,
    /// Slimming rocSPARSE, `size` on ONNX Runtime, and how small each real input gets
    Slim,
    /// Slimming the 6.4 stack as a container image
    Image,
    /// Slimming and checking the whole 6.4 and 7.2 stacks, which take 12 GB to install
    Stack,
    /// `--smallest` on those, and running what it leaves
    Databases,
    /// Packing 3,000 small binaries, beside `--earlier`
    Packing,
    /// Slimming, checking and joining ten times the packed binaries
    Packed,
    /// The large window, stripping and the dense scheme, on each real input
    Dense,
    /// Each way to shrink llama.cpp: its size, and its time to a first kernel
    Choices,
    /// Size against time, for each way of compressing
    Schemes,
}

pub fn run(options: &Options) -> Result<()> {
    if cfg!(debug_assertions) {
        // The baselines run in this program, so it must be optimized like the product.
        // In the product's folder, each build would make the other's shim stale.
        let again = ["run", "--release", "--package", "xtask"];
        let mut release = cargo();
        release.current_dir(".").args(again).arg("--target-dir").arg(target_dir().join("bench"));
        return shell::run(release.arg("--").args(env::args_os().skip(1)));
    }
    let peer = options.peer.clone().map(Peer);
    if let Some(library) = peer.as_ref().map(Peer::library) {
        ensure!(library.exists(), "{} is missing; build the peer first", library.display());
    }
    crate::dist::build("kpack-host", None)?;
    let library = Library::build()?;

    let scratch = tempfile::tempdir_in(target_dir())?;
    let bench = Bench {
        peer,
        peer_split: options.peer_split,
        earlier: options.earlier.clone(),
        library,
        rounds: options.rounds.into(),
        wheels: OnceCell::new(),
        scratch,
    };
    let mut report = Report::start();
    let groups = if options.groups.is_empty() { Group::value_variants() } else { &options.groups };
    groups.iter().try_for_each(|group| match group {
        Group::Split => split::run(&bench, &mut report),
        Group::Load => load::run(&bench, &mut report),
        Group::Schemes => schemes::run(&bench),
        Group::Dense => dense::run(&bench, &mut report),
        Group::Choices => choices::run(&bench),
        Group::Warm => warm::run(&bench, &mut report),
        Group::Hip => hip::run(&bench, &mut report),
        Group::Scan => packaging::scan(&bench, &mut report),
        Group::Check => packaging::check(&bench, &mut report),
        Group::Binaries => binaries::run(&bench, &mut report),
        Group::Slim => slim::run(&bench, &mut report),
        Group::Image => installs::image(&bench, &mut report),
        Group::Stack => installs::stack(&bench, &mut report),
        Group::Databases => databases::run(&bench, &mut report),
        Group::Packing => installs::packing(&bench, &mut report),
        Group::Packed => installs::packed(&bench, &mut report),
        Group::Tracing => tracing::run(&bench, &mut report),
        Group::Firmware => embedded::firmware(&mut report),
        Group::Decoder => decoder::run(&bench, &mut report),
        Group::Python => python::run(&bench, &mut report),
        Group::Operators => python::operators(&bench, &mut report),
        Group::Placement => embedded::placement(&bench, &mut report),
        Group::Wheel => wheel::run(&bench, &mut report),
        Group::Device => device::run(&bench, &mut report),
        Group::Scaling => scaling::run(&bench, &mut report),
    })?;
    report.finish();
    Ok(())
}
