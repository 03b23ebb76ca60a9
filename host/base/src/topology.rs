//! The CPUs and GPUs that the amdkfd driver lists in sysfs.

use std::fs;
use std::io::ErrorKind::PermissionDenied;
use std::path::{Path, PathBuf};

use crate::output::{Batch, Lock, Stage};
use crate::{Error, InFile, Result};

/// Where the driver shows this machine's topology.
pub const SYSTEM: &str = "/sys/class/kfd/kfd/topology";

/// The text of the files in a node's folder.
#[derive(Clone, Debug)]
struct NodeFiles {
    gpu_id: String,
    name: String,
    properties: String,
}

/// A CPU or a GPU.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its folder's name.
    pub number: u32,
    /// Its place among the nodes of its type.
    pub index: u32,
    /// How event lines name it. Every CPU has 0.
    pub gpu_id: u32,
    files: NodeFiles,
}

impl Node {
    /// Whether it is a GPU, and not a CPU.
    pub fn is_gpu(&self) -> bool {
        self.gpu_id != 0
    }

    /// `CPU` or `GPU`.
    pub fn kind(&self) -> &'static str {
        if self.is_gpu() { "GPU" } else { "CPU" }
    }

    /// Empty for a CPU.
    pub fn name(&self) -> &str {
        self.files.name.trim()
    }

    /// A number from its `properties` file.
    pub fn property(&self, key: &str) -> Option<u64> {
        let mut pairs =
            self.files.properties.lines().filter_map(|line| line.trim().split_once(' '));
        let (_, value) = pairs.find(|&(name, _)| name == key)?;
        value.trim().parse().ok()
    }

    /// Such as `gfx90a`, which the driver gives as 90010.
    pub fn processor(&self) -> Option<String> {
        let version = self.property("gfx_target_version").filter(|&version| version > 0)?;
        Some(processor_name(version / 10_000, version / 100 % 100, version % 100))
    }

    /// What the HSA runtime takes it for, which `HSA_OVERRIDE_GFX_VERSION=10.3.0` changes for every
    /// GPU, and the same with `_<node>` after its name for one.
    pub fn reported_processor(&self) -> Option<String> {
        const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
        let overridden = |name: &str| processor_of_version(&std::env::var(name).ok()?);
        overridden(&format!("{OVERRIDE}_{}", self.number))
            .or_else(|| overridden(OVERRIDE))
            .or_else(|| self.processor())
    }
}

/// The processor that a version such as `10.3.0` stands for.
pub fn processor_of_version(version: &str) -> Option<String> {
    let mut numbers = version.split('.').map(|number| number.trim().parse().ok());
    Some(processor_name(numbers.next()??, numbers.next()??, numbers.next()??))
}

fn processor_name(major: u64, minor: u64, step: u64) -> String {
    format!("gfx{major}{minor:x}{step:x}")
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NodeFolder {
    number: u32,
    path: PathBuf,
}

/// The nodes of one machine.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// In order of their numbers.
    pub nodes: Vec<Node>,
    /// The nodes that a device cgroup keeps from this process.
    pub hidden: Vec<u32>,
}

impl Topology {
    /// Reads a folder that holds `nodes/`.
    pub fn read(folder: &Path) -> Result<Self> {
        let folder = folder.join("nodes");
        let mut folders = Vec::new();
        for entry in fs::read_dir(&folder).in_file(&folder)? {
            let entry = entry.in_file(&folder)?;
            if let Some(number) = entry.file_name().to_str().and_then(|name| name.parse().ok()) {
                folders.push(NodeFolder { number, path: entry.path() });
            }
        }
        folders.sort();
        let mut topology = Self::default();
        for NodeFolder { number, path } in folders {
            let id_file = path.join("gpu_id");
            match fs::read(&id_file) {
                Err(error) if error.kind() == PermissionDenied => topology.hidden.push(number),
                Err(error) => return Err(error).in_file(&id_file),
                Ok(_) => topology.add(number, &path)?,
            }
        }
        Ok(topology)
    }

    fn add(&mut self, number: u32, folder: &Path) -> Result<()> {
        let read = |name: &str| {
            let bytes = fs::read(folder.join(name)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).replace(['\u{feff}', '\0'], "")
        };
        let files = NodeFiles {
            gpu_id: read("gpu_id"),
            name: read("name"),
            properties: read("properties"),
        };
        let not_a_number =
            |_| Error::malformed("it is not a decimal number").in_file(folder.join("gpu_id"));
        let gpu_id: u32 = files.gpu_id.trim().parse().map_err(not_a_number)?;
        let index = self.nodes.iter().filter(|node| node.is_gpu() == (gpu_id != 0)).count() as u32;
        self.nodes.push(Node { number, index, gpu_id, files });
        Ok(())
    }

    /// Writes a copy that [`Topology::read`] reads on any machine.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let folder = folder.join("nodes");
        let mut batch = Batch::new(Lock::wait_for([&*folder], &Default::default())?);
        batch.make_folder(&folder)?;
        for Node { number, files, .. } in &self.nodes {
            let texts = [
                ("gpu_id", &files.gpu_id),
                ("name", &files.name),
                ("properties", &files.properties),
            ];
            for (name, text) in texts {
                let path = folder.join(number.to_string()).join(name);
                batch.write(&path, crate::sys::Readers::ALL, text.as_bytes(), Stage::Main)?;
            }
        }
        batch.commit()
    }

    /// The nodes that are GPUs.
    pub fn gpus(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_gpu())
    }
}
