//! A package's file in `conda-meta`, which has a list of `files` and one of `paths_data`.

use std::collections::HashSet;

use kpack_base::Result;
use serde_json::{Value, json};

use super::truth::{Entry, Truth};

const PATHS: &str = "/paths_data/paths";

pub(super) fn revised(old: &[u8], truth: &mut Truth<'_>) -> Result<Vec<u8>> {
    let original: Value = serde_json::from_slice(old).map_err(std::io::Error::from)?;
    let mut package = original.clone();
    let mut gone = HashSet::new();
    let mut examined = HashSet::new();
    for path in list(&mut package, PATHS).into_iter().flatten() {
        let name = path["_path"].as_str().unwrap_or_default().to_owned();
        match truth.of(&name, path["size_in_bytes"].as_u64())? {
            Entry::Stays => {}
            Entry::Goes => gone.extend([name.clone()]),
            Entry::Is(file) => {
                let hex = json!(file.hex());
                let is_true = path.get("sha256_in_prefix").or(path.get("sha256")) == Some(&hex);
                let new = [
                    ("sha256", &hex),
                    ("sha256_in_prefix", &hex),
                    ("size_in_bytes", &json!(file.size)),
                ];
                for (field, value) in new.into_iter().filter(|_| !is_true) {
                    path.get_mut(field).into_iter().for_each(|old| *old = value.clone());
                }
            }
        }
        examined.insert(name);
    }
    for name in list(&mut package, "/files").into_iter().flatten().filter_map(|name| name.as_str())
    {
        if !examined.contains(name) && matches!(truth.of(name, None)?, Entry::Goes) {
            gone.insert(name.to_owned());
        }
    }
    let stays = |name: &Value| !gone.contains(name.as_str().unwrap_or_default());
    let missing = truth.missing()?;
    if let Some(files) = list(&mut package, "/files") {
        files.retain(stays);
        files.extend(missing.iter().map(|(name, _)| json!(name)));
    }
    if let Some(paths) = list(&mut package, PATHS) {
        paths.retain(|path| stays(&path["_path"]));
        paths.extend(missing.iter().map(|(name, file)| {
            json!({
                "_path": name,
                "path_type": "hardlink",
                "sha256": file.hex(),
                "sha256_in_prefix": file.hex(),
                "size_in_bytes": file.size,
            })
        }));
    }
    if package == original {
        return Ok(old.to_owned());
    }
    Ok(serde_json::to_vec_pretty(&package).map_err(std::io::Error::from)?)
}

fn list<'a>(package: &'a mut Value, pointer: &str) -> Option<&'a mut Vec<Value>> {
    package.pointer_mut(pointer)?.as_array_mut()
}
