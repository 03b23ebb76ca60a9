//! `--for`: the part of an install that some programs can reach.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kpack_base::{Error, ErrorKind, Result};

use crate::component::{Component, Part};
use crate::found::Found;
use crate::install::Install;
use crate::linking::Libraries;

/// The files that some programs may load, with their archives and databases.
#[derive(Debug, Default)]
pub struct Scope {
    /// The real path of each program.
    pub programs: Vec<PathBuf>,
    /// `None` stands for the whole install.
    files: Option<HashSet<PathBuf>>,
}

impl Scope {
    /// With no program, it is the whole install.
    pub fn of(install: &Install, libraries: &Libraries<'_>, programs: &[PathBuf]) -> Result<Self> {
        let mut scope = Self::default();
        for named in programs {
            let invalid =
                |cause: &str| Error::new(ErrorKind::InvalidArgument, cause).in_file(named);
            let real = libraries.named_by_user(named);
            let real = real
                .ok_or_else(|| invalid("there is no such program, here or from the tree's top"))?;
            if !libraries.is_binary(&real) {
                return Err(invalid(
                    "it is no ELF program or library; for a script, name the libraries that it loads",
                ));
            }
            scope.add(libraries, &real);
            scope.programs.push(real);
        }
        scope.add_parts(install);
        Ok(scope)
    }

    /// Takes in a binary, and the libraries that it can reach.
    pub fn add(&mut self, libraries: &Libraries<'_>, binary: &Path) {
        self.files.get_or_insert_default().extend(libraries.closure(binary, true).files);
    }

    /// Takes in the archives and databases of the libraries that it has.
    pub fn add_parts(&mut self, install: &Install) {
        if self.files.is_none() {
            return;
        }
        let mut more = Vec::new();
        for component in
            install.components().iter().filter(|component| self.has_component(component))
        {
            for part in &component.parts {
                match part {
                    Part::Files(files) => {
                        let shared = install.files.iter().filter(|file| {
                            file.shared_in().is_some_and(|database| database.1 == files.path)
                        });
                        more.extend(
                            files.files.iter().copied().chain(shared).map(|file| file.real.clone()),
                        );
                    }
                    Part::Split(file) => more.extend(
                        install.packed(file).iter().flat_map(|binary| binary.archives.clone()),
                    ),
                    Part::Fat(_) => {}
                }
            }
        }
        self.files.get_or_insert_default().extend(more);
    }

    /// Whether it is the whole install.
    pub fn is_whole(&self) -> bool {
        self.files.is_none()
    }

    /// Whether it takes in a file.
    pub fn has(&self, file: &Found) -> bool {
        self.files.as_ref().is_none_or(|files| files.contains(&file.real))
    }

    /// Whether it takes in a component's library.
    pub fn has_component(&self, component: &Component<'_>) -> bool {
        self.is_whole() || component.library.is_some_and(|library| self.has(library))
    }
}
