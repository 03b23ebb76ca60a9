//! Writing one wheel, or the folder that it would unpack to.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use kpack_base::sys::{self, Readers};
use kpack_base::{Error, InFile, Progress, Result};
use kpack_install::wheel::source::{Member, PLAIN_MODE, Source, zip_error};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

use super::record::{Fingerprint, Record};
use crate::change::{Change, Stage};

/// From here on a member gets 64-bit sizes. Deflate can grow data a little, hence the margin.
const LARGE_MEMBER: u64 = 0xf000_0000;

/// What to write for each package.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WheelFormat {
    /// A `.whl` file.
    #[default]
    Wheel,
    /// A folder with what that file would hold.
    Directory,
}

/// A new file's place and form.
pub struct NewFile<'a> {
    pub name: &'a str,
    pub mode: u32,
    pub size: u64,
    pub deflate: bool,
}

enum Container<'a> {
    Zip(Box<ZipWriter<&'a mut std::io::BufWriter<File>>>),
    Folder { change: &'a mut Change, root: &'a Path, readers: Readers },
}

pub struct Sink<'a> {
    container: Container<'a>,
    dist_info: &'a str,
    record: Record,
    progress: &'a Progress,
}

/// Where a package goes, and in which form.
pub struct NewPackage<'a> {
    pub format: WheelFormat,
    pub path: &'a Path,
    pub dist_info: &'a str,
    /// Who may read the package that it is made from.
    pub readers: Readers,
}

impl NewPackage<'_> {
    /// Writes what `fill` adds, and a RECORD of that.
    pub fn write(
        &self,
        change: &mut Change,
        progress: &Progress,
        fill: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let Self { path, dist_info, readers, .. } = *self;
        if self.format == WheelFormat::Wheel {
            let mut output = change.create(path, readers)?;
            let zip = Container::Zip(Box::new(ZipWriter::new(&mut output.file)));
            Sink::write(zip, dist_info, progress, fill).in_file(path)?;
            return change.add(output, Stage::Main);
        }
        change.make_folder(path)?;
        let earlier = kpack_install::list(path).collect::<Result<Vec<_>>>()?;
        let folder = Container::Folder { change, root: path, readers };
        Sink::write(folder, dist_info, progress, fill).in_file(path)?;
        // The folder is replaced whole. The change refuses to delete what is not its own.
        for (file, _) in earlier.into_iter().filter(|(_, kind)| !kind.is_dir()) {
            let file = &path.join(file);
            if change.latest(file) == file {
                change.delete(file, path);
            }
        }
        Ok(())
    }
}

/// Writes a folder that a wheel was unpacked to as a wheel again, with a new RECORD.
pub fn repack(
    change: &mut Change,
    folder: &Path,
    wheel: &Path,
    readers: Readers,
    progress: &Progress,
) -> Result<()> {
    let source = Source::open(folder)?;
    let is_dist_info = |name: &&str| name.ends_with(".dist-info") && !name.contains('/');
    let mut records =
        source.members.iter().filter_map(|member| member.name.strip_suffix("/RECORD"));
    let no_record =
        || Error::malformed("every wheel has a RECORD, but this has none").in_file(folder);
    let dist_info = records.find(is_dist_info).ok_or_else(no_record)?;
    // A signature of the old RECORD no longer holds.
    let record = format!("{dist_info}/RECORD");
    let mut members = Vec::from_iter(&source.members);
    members.retain(|member| !member.is_folder() && !member.name.starts_with(&record));
    members.sort_by_key(|member| member.name.starts_with(dist_info));
    let fill = |sink: &mut Sink<'_>| {
        members.into_iter().try_for_each(|member| {
            let file =
                NewFile { name: &member.name, mode: member.mode, size: member.size, deflate: true };
            sink.add(file, |to| source.copy(member, to))
        })
    };
    NewPackage { format: WheelFormat::Wheel, path: wheel, dist_info, readers }
        .write(change, progress, fill)
}

fn zip_options(mode: u32) -> SimpleFileOptions {
    let fixed = SimpleFileOptions::default().last_modified_time(DateTime::default());
    fixed.system(System::Unix).unix_permissions(mode)
}

impl<'a> Sink<'a> {
    fn write(
        container: Container<'a>,
        dist_info: &'a str,
        progress: &'a Progress,
        fill: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut sink = Self { container, dist_info, record: Record::default(), progress };
        fill(&mut sink)?;
        let record = std::mem::take(&mut sink.record).finish(&format!("{dist_info}/RECORD"));
        sink.add_info("RECORD", &record)?;
        if let Container::Zip(zip) = sink.container {
            zip.finish().map_err(zip_error)?;
        }
        Ok(())
    }

    pub fn add(
        &mut self,
        NewFile { name, mode, size, deflate }: NewFile<'_>,
        content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let fingerprint = match &mut self.container {
            Container::Zip(zip) => {
                let method =
                    if deflate { CompressionMethod::Deflated } else { CompressionMethod::Stored };
                let options = zip_options(mode).compression_method(method);
                zip.start_file(name, options.large_file(size >= LARGE_MEMBER))
                    .map_err(zip_error)?;
                Fingerprint::of(zip, self.progress, content)?
            }
            Container::Folder { change, root, readers } => {
                let mut output = change.create(&root.join(name), Readers::NONE)?;
                let fingerprint = Fingerprint::of(&mut output.file, self.progress, content)?;
                let file = output.file.get_ref();
                sys::set_mode(file, mode).and_then(|()| sys::restrict(file, *readers))?;
                change.add(output, Stage::Main)?;
                fingerprint
            }
        };
        self.record.add(name, &fingerprint);
        Ok(())
    }

    /// Adds a file to the `.dist-info` folder.
    pub fn add_info(&mut self, name: &str, text: &str) -> Result<()> {
        let name = &format!("{}/{name}", self.dist_info);
        let file = NewFile { name, mode: PLAIN_MODE, size: text.len() as u64, deflate: true };
        self.add(file, |to| Ok(to.write_all(text.as_bytes())?))
    }

    pub fn add_folder(&mut self, member: &Member) -> Result<()> {
        match &mut self.container {
            Container::Zip(zip) => {
                zip.add_directory(&member.name, zip_options(member.mode)).map_err(zip_error)?
            }
            Container::Folder { change, root, .. } => {
                change.make_folder(&root.join(&member.name))?
            }
        }
        Ok(())
    }

    /// Copies a member that has been verified. From wheel to wheel, it stays compressed.
    pub fn copy(&mut self, source: &Source, member: &Member, known: &Fingerprint) -> Result<()> {
        self.progress.check()?;
        let Member { name, mode, size, index } = member;
        let (Container::Zip(to), Some(mut from)) = (&mut self.container, source.zip.clone()) else {
            let file = NewFile { name, mode: *mode, size: *size, deflate: true };
            return self.add(file, |to| source.copy(member, to));
        };
        to.raw_copy_file(from.by_index_raw(*index).map_err(zip_error)?).map_err(zip_error)?;
        self.record.add(name, known);
        Ok(())
    }
}
