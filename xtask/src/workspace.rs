//! The members of the workspace, as Cargo lists them.

use std::path::PathBuf;

use anyhow::Result;
use kpack_tests::product::cargo;
use serde_json::Value;

use crate::shell;

fn members() -> Result<Vec<Value>> {
    let printed = shell::read(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&printed)?["packages"].take())?)
}

/// The names of the crates that make up the product.
pub fn published_crates() -> Result<Vec<String>> {
    let published = members()?.into_iter().filter(|package| package["publish"].is_null());
    Ok(published.filter_map(|package| Some(package["name"].as_str()?.to_owned())).collect())
}

/// The root file of each library and program.
pub fn root_files() -> Result<Vec<PathBuf>> {
    let targets =
        members()?.into_iter().filter_map(|package| package["targets"].as_array().cloned());
    let built = targets.flatten().filter(|target| target["kind"][0] != "test");
    Ok(built.filter_map(|target| Some(target["src_path"].as_str()?.into())).collect())
}
