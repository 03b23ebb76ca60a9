//! Copying a tree as it is: links, modes, times and empty folders.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::{Output, write_link};
use kpack_base::{Error, InFile, Refusal, Result, sys};
use kpack_binary::Rewrite;
use kpack_install::records::is_record;
use kpack_install::{Found, Kind};

use crate::guard::{Content, have_same_bytes};

/// What a copy will be, for the guard. Refuses what a copy could not reproduce.
pub fn content_of(found: &Found) -> Result<Content> {
    if found.kind == Kind::Special {
        let cause = "a device, FIFO or socket cannot be copied; remove it from the tree";
        return Err(Refusal::UnsafePath.because(cause).in_file(found.path()));
    }
    Ok(if found.kind == Kind::Directory { Content::Folder } else { Content::CopyOf(found.path()) })
}

/// The same for a copy of a tree in which some files are rewritten. So that a second run can
/// finish the job, such a file may replace one that `rewrite` would give again, and pip's RECORD
/// may replace any.
pub fn content_when_rewritten(
    found: &Found,
    to: &Path,
    rewrite: impl FnOnce(&Arc<Input>) -> Result<Option<Rewrite>>,
) -> Result<Content> {
    if is_record(to) && to.is_file() {
        return Ok(Content::Named);
    }
    if (found.has_bundles() || found.kind == Kind::Split)
        && let Ok(existing) = Input::open(to)
    {
        let input = Arc::new(Input::open(&found.path())?);
        if let Some(rewrite) = rewrite(&input)?
            && have_same_bytes(&rewrite.preview(&input), &existing)?
        {
            return Ok(Content::Recognized("its own output", Box::new(|_| true)));
        }
    }
    content_of(found)
}

/// Makes an output folder that is missing. Others get the access that they have to the input's.
pub fn make_root(input: &Path, output: &Path) -> Result<()> {
    let model = input.metadata().ok().filter(|input| input.is_dir() && !output.exists());
    fs::create_dir_all(output).in_file(output)?;
    let Some(model) = model else { return Ok(()) };
    fs::set_permissions(output, model.permissions())
        .and_then(|()| sys::make_writable(output))
        .in_file(output)
}

/// Copies things into one output tree. Names of one file stay names of one file.
#[derive(Default)]
pub struct Mirror {
    first_copies: HashMap<sys::FileId, PathBuf>,
    /// Modes wait for the end, because a read-only folder takes no files.
    folders: Vec<(PathBuf, Permissions)>,
}

impl Mirror {
    pub fn copy(&mut self, found: &Found, to: &Path) -> Result<()> {
        let from = found.path();
        match &found.kind {
            Kind::Directory => self.make_folder(&from, to),
            Kind::Symlink(text) => write_link(to, |link| sys::symlink(text, link)),
            _ => {
                let mut file = File::open(&from).in_file(&from)?;
                self.write(&file.metadata().in_file(&from)?, to, |output| {
                    io::copy(&mut file, output).map(drop).map_err(|error| {
                        Error::from(error).about(format_args!("copying {}", from.display()))
                    })
                })
            }
        }
    }

    /// Writes what stands for the file `original`, or links to it if it is written already.
    pub fn write(
        &mut self,
        original: &Metadata,
        to: &Path,
        content: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<()> {
        let id = sys::shared_file_id(original);
        if let Some(first) = id.and_then(|id| self.first_copies.get(&id)) {
            return write_link(to, |link| fs::hard_link(first, link));
        }
        let mut output = Output::create(to)?;
        content(&mut output.file).in_file(to)?;
        output.commit_like(original)?;
        if let Some(id) = id {
            self.first_copies.insert(id, to.to_owned());
        }
        Ok(())
    }

    fn make_folder(&mut self, from: &Path, to: &Path) -> Result<()> {
        fs::create_dir_all(to).and_then(|()| sys::make_writable(to)).in_file(to)?;
        self.folders.push((to.to_owned(), from.metadata().in_file(from)?.permissions()));
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let mut deepest_first = self.folders.into_iter().rev();
        deepest_first.try_for_each(|(path, mode)| fs::set_permissions(&path, mode).in_file(&path))
    }
}
