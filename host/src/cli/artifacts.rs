//! `kpack artifacts`

use std::path::PathBuf;

use kpack_base::{Error, Result};

use super::arguments::{Format, Ignored};
use super::split::show;
use super::terminal::{self, count};
use crate::ops::{self, ArtifactOptions, RecombineOptions, VerifyOptions};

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
    #[arg(long, value_name = "DIR", conflicts_with_all = ["artifact_dir", "host_target"])]
    batch_artifact_parent_dir: Option<PathBuf>,
    /// The folder for the new artifacts
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    #[command(flatten)]
    options: ArtifactOptions,
    #[command(flatten)]
    format: Format,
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
    #[command(flatten)]
    options: RecombineOptions,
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
    options: VerifyOptions,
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
    fn run(mut self) -> Result<()> {
        self.options.split.progress = terminal::progress();
        let plan = match self.batch_artifact_parent_dir {
            Some(parent) => ops::plan_split_artifacts(&parent, &self.output_dir, &self.options)?,
            None => ops::plan_split_artifact(
                &self.artifact_dir.unwrap_or_default(),
                &self.artifact_prefix.unwrap_or_default(),
                &self.output_dir,
                &self.options,
            )?,
        };
        self.format.print(&plan.run()?, |report| {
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
    fn run(mut self) -> Result<()> {
        self.options.progress = terminal::progress();
        let report = ops::plan_recombine_artifacts(
            &self.input_shards_dir,
            &self.config,
            &self.output_dir,
            &self.options,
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
        let report = ops::verify_artifacts(&self.artifacts_dir, &self.options)?;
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
