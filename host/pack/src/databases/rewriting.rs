//! Converting the files of databases, on many threads.

use std::collections::HashSet;
use std::path::PathBuf;

use kpack_base::input::Input;
use kpack_base::{Error, ErrorKind, Result, parallel};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::readers::Home;
use kpack_install::{Found, Install};

use super::converting::{Conversion, Form};
use crate::rewriting::Writer;
use crate::stripping::Stripper;
use crate::writer::Encoder;

/// One file, which may have several names.
struct Job {
    names: Vec<Found>,
    conversion: Conversion,
    /// Its size once decoded.
    weight: u64,
}

/// The database files that an operation may change. One that would gain nothing stays as it is.
#[derive(Default)]
pub(crate) struct DatabaseFiles {
    jobs: Vec<Job>,
    reals: HashSet<PathBuf>,
}

/// What became of a file.
pub(crate) struct RewrittenFile<'a> {
    pub names: &'a [Found],
    pub bytes: u64,
    pub is_changed: bool,
    pub is_packed: bool,
}

impl DatabaseFiles {
    /// `form_of` gives the form for a name that stays. A file is packed only if all its names and
    /// the links to it are to be, since whatever else leads there may be read without the shim.
    pub fn plan(install: &Install, strips: bool, form_of: impl Fn(&Found) -> Option<Form>) -> Self {
        let is_convertible =
            |file: &Found| file.is_file() && (Home::of(file).is_some() || file.is_packed_file());
        let inside = install.files.iter().filter(|file| is_convertible(file));
        let shared = HashSet::<_>::from_iter(inside.filter_map(|file| file.shared_id));
        let groups = install.with_hard_links(|file| {
            is_convertible(file) || file.shared_id.is_some_and(|id| shared.contains(&id))
        });
        let mut files = Self::default();
        for mut names in groups {
            names.retain(|name| form_of(name).is_some());
            let Some(mut form) = names.first().and_then(|name| form_of(name)) else { continue };
            let links = names.iter().flat_map(|name| install.links_to(name));
            let is_other = |name| form_of(name).is_some_and(|own| own != form);
            if names.iter().copied().chain(links).any(is_other) {
                form = Form::Same;
            }
            let conversion = Conversion { form, strips };
            if names[0].damage.is_none() && conversion.concerns(names[0]) {
                files.reals.extend(names.iter().map(|name| name.real.clone()));
                let weight = names[0].decoded_len();
                let names = names.into_iter().cloned().collect();
                files.jobs.push(Job { names, conversion, weight });
            }
        }
        files
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn has(&self, file: &Found) -> bool {
        self.reals.contains(&file.real)
    }

    pub fn names(&self) -> impl Iterator<Item = &Found> {
        self.jobs.iter().flat_map(|job| &job.names)
    }

    /// What [`Self::write`] reports in all.
    pub fn bytes(&self) -> u64 {
        self.jobs.iter().map(|job| job.weight).sum()
    }

    /// Writes each file, or keeps it. `advance` is given the bytes that are done.
    pub fn write(
        &self,
        writer: &mut Writer<'_>,
        threads: usize,
        stripper: &Stripper,
        notes: &mut Notes,
        mut advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<Vec<RewrittenFile<'_>>> {
        let mut rewritten = Vec::new();
        parallel::map_in_order(
            threads,
            // Converting holds a file in several forms at once.
            self.jobs.iter().map(|job| Ok((job, job.weight.saturating_mul(3) / 2))),
            |encoder: &mut Encoder, job| (job, job.conversion.apply(&job.names[0], encoder)),
            |(job, converted)| {
                let Job { names, conversion, weight } = job;
                let mut file = RewrittenFile {
                    names,
                    bytes: names[0].len,
                    is_changed: false,
                    is_packed: false,
                };
                match converted {
                    Ok(Some(new)) => {
                        let input = Input::open(&names[0].path())?;
                        names[0].check_unchanged(&input)?;
                        writer.write(names, &input, &|file| Ok(file.write_all(&new.bytes)?))?;
                        stripper.add(new.stripped);
                        let (bytes, is_packed) = (new.bytes.len() as u64, new.is_packed);
                        file = RewrittenFile { names, bytes, is_changed: true, is_packed };
                    }
                    Ok(None) => writer.keep(names)?,
                    Err(error) if conversion.form != Form::Plain && is_about_contents(&error) => {
                        let note = format_args!("left whole, because {}", error.cause());
                        notes.about(&names[0].path(), NoteKind::NotExamined, note);
                        writer.keep(names)?;
                    }
                    Err(error) => return Err(error),
                }
                rewritten.push(file);
                writer.checkpoint()?;
                advance(*weight)
            },
        )?;
        Ok(rewritten)
    }
}

fn is_about_contents(error: &Error) -> bool {
    error.raw_os_error().is_none() && !error.is_exhaustion() && error.kind() != ErrorKind::Cancelled
}
