//! Writing one wheel, or the folder that it would unpack to.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use kpack_base::output::{Output, WorkFolder};
use kpack_base::{Error, InFile, Progress, Result};
use kpack_install::wheel::source::{Member, PLAIN_MODE, Source, zip_error};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

use super::record::{Fingerprint, Record};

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
    Folder(PathBuf),
}

pub struct Sink<'a> {
    container: Container<'a>,
    dist_info: &'a str,
    record: Record,
    progress: &'a Progress,
}

/// A whole package that does not have its name yet.
pub enum Staged {
    Wheel(Box<Output>),
    Folder(WorkFolder, PathBuf),
}

impl Staged {
    /// Prepares `path` with what `fill` adds, and a RECORD of that.
    pub fn write(
        format: WheelFormat,
        path: &Path,
        dist_info: &str,
        progress: &Progress,
        fill: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<Self> {
        if format == WheelFormat::Wheel {
            let mut output = Output::create(path)?;
            let zip = Container::Zip(Box::new(ZipWriter::new(&mut output.file)));
            Sink::write(zip, dist_info, progress, fill).in_file(path)?;
            output.file.flush().in_file(path)?;
            return Ok(Self::Wheel(Box::new(output)));
        }
        let folder = WorkFolder::create(path.parent().unwrap_or(path), path)?;
        Sink::write(Container::Folder(folder.path().join("new")), dist_info, progress, fill)
            .in_file(path)?;
        Ok(Self::Folder(folder, path.to_owned()))
    }

    pub fn commit(self) -> Result<PathBuf> {
        match self {
            Self::Wheel(output) => {
                let path = output.path().to_owned();
                output.commit().map(|()| path)
            }
            Self::Folder(folder, path) => {
                if path.exists() {
                    fs::rename(&path, folder.path().join("old")).in_file(&path)?;
                }
                fs::rename(folder.path().join("new"), &path).in_file(&path).map(|()| path)
            }
        }
    }
}

/// Writes a folder that a wheel was unpacked to as a wheel again, with a new RECORD.
pub fn repack(folder: &Path, wheel: &Path, progress: &Progress) -> Result<()> {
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
    Staged::write(WheelFormat::Wheel, wheel, dist_info, progress, fill)?.commit().map(drop)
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
            Container::Folder(root) => {
                Fingerprint::of(&mut create(root, name, mode)?, self.progress, content)?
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
            Container::Folder(root) => fs::create_dir_all(root.join(&member.name))?,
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

#[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
fn create(root: &Path, name: &str, mode: u32) -> Result<File> {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    let file = File::create_new(&path).map_err(|error| Error::from(error).about(name))?;
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    Ok(file)
}
