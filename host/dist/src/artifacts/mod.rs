//! Build artifacts: folders named `<name>_<target>` whose manifest lists install prefixes.
//!
//! Splitting is the map step of a build that is sharded by GPU, and recombining the reduce step.

mod combined;
mod completeness;
mod config;
mod layout;
mod recombine;
mod shards;
mod split;
mod verify;

pub use recombine::{
    CombinedArtifact, RecombineOptions, RecombineReport, plan_recombine_artifacts,
};
pub use split::{
    ArtifactOptions, ArtifactsReport, SplitArtifact, plan_split_artifact, plan_split_artifacts,
};
pub use verify::{VerifyOptions, VerifyReport, verify_artifacts};
