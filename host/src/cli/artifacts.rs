//! `kpack artifacts`

use std::path::PathBuf;

use kpack_base::{Error, Result};
use kpack_pack::ops::{self, ArtifactOptions, RecombineOptions, VerifyOptions};
use kpack_pack::scan::Handler;

use super::arguments::{Format, Ignored};
use super::split::{SplitFlags, show};
use super::terminal::{self, count};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Split an artifact into a host artifact and one for each target
    Split(Split),
    /// Merge the split artifacts of every shard into groups of targets
    Recombine(Recombine),
    /// Check that split artifacts hold what their names promise
    Verify(Verify),
}

#[derive(clap::Args)]
pub(super) struct Split {
    /// The artifact: a folder with artifact_manifest.txt
    #[arg(long, value_name = "DIR", requires = "artifact_prefix")]
    #[arg(required_unless_present = "batch_artifact_parent_dir")]
    artifact_dir: Option<PathBuf>,
    /// What the new artifacts' names start with, such as blas_lib
    #[arg(long, value_name = "NAME")]
    artifact_prefix: Option<String>,
    /// Split every artifact in this folder instead
    #[arg(long, value_name = "DIR", conflicts_with_all = ["artifact_dir", "host_artifact_target"])]
    batch_artifact_parent_dir: Option<PathBuf>,
    /// The folder for the new artifacts
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Also move these kernel databases, such as rocblas or miopen
    #[arg(long, value_name = "HANDLER", num_args = 0.., value_delimiter = ',', value_parser = Handler::named)]
    split_databases: Vec<Handler>,
    /// Keep only what these processors could load
    #[arg(long = "target", visible_aliases = ["gpu-targets", "targets"], value_name = "T", num_args = 1..)]
    gpu_targets: Vec<String>,
    /// What the host artifact's name ends with
    #[arg(long, value_name = "NAME", default_value = "generic")]
    host_artifact_target: String,
    #[command(flatten)]
    flags: SplitFlags,
    #[command(flatten)]
    ignored: Ignored,
}

#[derive(clap::Args)]
pub(super) struct Recombine {
    /// The folder that holds one folder of split artifacts per shard
    #[arg(long, value_name = "DIR")]
    input_shards_dir: PathBuf,
    /// The JSON file with the primary shard and the groups
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The folder for the new artifacts
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// Only this component, such as blas_lib
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    ignored: Ignored,
}

#[derive(clap::Args)]
pub(super) struct Verify {
    /// The folder that holds the artifacts
    #[arg(long, value_name = "DIR")]
    artifacts_dir: PathBuf,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    ignored: Ignored,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Split(split) => split.run(),
            Self::Recombine(recombine) => recombine.run(),
            Self::Verify(verify) => verify.run(),
        }
    }
}

impl Split {
    fn run(self) -> Result<()> {
        let mut options = ArtifactOptions::default();
        options.databases = self.split_databases;
        options.host_target = Some(self.host_artifact_target);
        options.split = self.flags.options();
        options.split.targets = ops::Selection::parse(&self.gpu_targets, ops::Reach::Loadable)?;
        let plan = match self.batch_artifact_parent_dir {
            Some(parent) => ops::plan_split_artifacts(&parent, &self.output_dir, &options)?,
            None => ops::plan_split_artifact(
                &self.artifact_dir.unwrap_or_default(),
                &self.artifact_prefix.unwrap_or_default(),
                &self.output_dir,
                &options,
            )?,
        };
        self.flags.format.print(&plan.run()?, |report| {
            for artifact in &report.artifacts {
                terminal::print(format_args!(
                    "{}, from {}",
                    artifact.name,
                    artifact.input.display()
                ))?;
                show(&artifact.split)?;
            }
            terminal::notes(&report.notes);
            Ok(())
        })
    }
}

impl Recombine {
    fn run(self) -> Result<()> {
        let mut options = RecombineOptions::default();
        options.component = self.component;
        options.progress = terminal::progress();
        let report = ops::plan_recombine_artifacts(
            &self.input_shards_dir,
            &self.config,
            &self.output_dir,
            &options,
        )?
        .run()?;
        self.format.print(&report, |report| {
            terminal::notes(&report.notes);
            let rows = report
                .artifacts
                .iter()
                .map(|artifact| [artifact.path.display().to_string(), artifact.holds.clone()]);
            terminal::print(terminal::table(["artifact", "holds"], rows))
        })
    }
}

impl Verify {
    fn run(self) -> Result<()> {
        let report = ops::verify_artifacts(&self.artifacts_dir, &VerifyOptions::default())?;
        let artifacts = count(report.artifacts, "artifact", "artifacts");
        self.format.print(&report, |report| {
            if report.ok {
                return terminal::print(format_args!("Verified {artifacts}"));
            }
            report.problems.iter().try_for_each(terminal::print)
        })?;
        if report.ok {
            return Ok(());
        }
        let problems = count(report.problems.len(), "problem", "problems");
        Err(Error::malformed(format!("{problems} in {artifacts}")).in_file(self.artifacts_dir))
    }
}
