//! `kpack artifacts`

use std::collections::BTreeSet;
use std::path::PathBuf;

use kpack_base::{Error, Result};
use kpack_pack::artifacts::config::Config;
use kpack_pack::artifacts::split::Job;
use kpack_pack::artifacts::{GENERIC, MANIFEST, folders_in, recombine, verify};
use kpack_pack::scan::Handler;

use super::arguments::Ignored;
use super::split::{SplitFlags, show};
use super::terminal;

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
    #[arg(long, value_name = "T", num_args = 1..)]
    gpu_targets: Vec<String>,
    /// What the host artifact's name ends with
    #[arg(long, value_name = "NAME", default_value = GENERIC)]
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
    ignored: Ignored,
}

#[derive(clap::Args)]
pub(super) struct Verify {
    /// The folder that holds the artifacts
    #[arg(long, value_name = "DIR")]
    artifacts_dir: PathBuf,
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
    /// Each artifact to split, with its new name.
    fn inputs(&self) -> Result<Vec<(String, PathBuf)>> {
        let Some(parent) = &self.batch_artifact_parent_dir else {
            return Ok(Vec::from_iter(self.artifact_prefix.clone().zip(self.artifact_dir.clone())));
        };
        let mut inputs = Vec::new();
        for (folder, path) in folders_in(parent)? {
            match folder.rsplit_once('_') {
                Some((_, GENERIC)) => {}
                Some((name, _)) if path.join(MANIFEST).exists() => {
                    inputs.push((name.to_owned(), path))
                }
                _ => terminal::note(format_args!("{}: not an artifact; skipped", path.display())),
            }
        }
        if inputs.is_empty() {
            return Err(Error::refused("it holds no artifact for a GPU target").in_file(parent));
        }
        Ok(inputs)
    }

    fn run(self) -> Result<()> {
        let (mut names, mut taken) = (BTreeSet::new(), BTreeSet::new());
        for (name, input) in &self.inputs()? {
            let (output, host_target) = (&*self.output_dir, &*self.host_artifact_target);
            let job = Job {
                input,
                output,
                name,
                host_target,
                handlers: &self.split_databases,
                taken: &taken,
            };
            let report = self.flags.run(|mut options| {
                options.targets = self.gpu_targets.clone();
                job.run(&options)
            })?;
            terminal::print(format_args!("{name}, from {}", input.display()))?;
            show(&report)?;
            taken.extend(report.archives.into_iter().map(|archive| archive.path));
            if !names.insert(name.clone()) {
                terminal::note(format_args!(
                    "{}: its host files replaced those of an earlier {name}",
                    input.display()
                ));
            }
        }
        Ok(())
    }
}

impl Recombine {
    fn run(self) -> Result<()> {
        let (config, mut notes) = (Config::read(&self.config)?, Vec::new());
        let (input, only) = (&self.input_shards_dir, self.component.as_deref());
        let written = recombine::recombine(input, &config, &self.output_dir, only, &mut notes)?;
        notes.iter().for_each(terminal::note);
        let rows = written.into_iter().map(|it| [it.folder.display().to_string(), it.description]);
        terminal::print(terminal::table(["artifact", "holds"], rows))
    }
}

impl Verify {
    fn run(self) -> Result<()> {
        let (artifacts, problems) = verify::verify(&self.artifacts_dir)?;
        problems.iter().try_for_each(terminal::print)?;
        let artifacts = terminal::count(artifacts, "artifact", "artifacts");
        if problems.is_empty() {
            return terminal::print(format_args!("Verified {artifacts}"));
        }
        let problems = terminal::count(problems.len(), "problem", "problems");
        Err(Error::malformed(format!("{problems} in {artifacts}")).in_file(self.artifacts_dir))
    }
}
