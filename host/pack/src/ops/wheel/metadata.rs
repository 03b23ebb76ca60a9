//! Who a wheel says it is, and the mail-style headers in which it says so.

use std::collections::BTreeSet;

use kpack_base::{Error, InFile, Result};

use crate::wheel_file::source::Source;

/// METADATA or WHEEL: header lines, and then perhaps a description.
pub(super) struct Headers {
    head: String,
    body: String,
}

impl Headers {
    fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_graphic());
        let is_header = |line: &&str| {
            line.starts_with([' ', '\t'])
                || line.split_once(':').is_some_and(|(name, _)| is_name(name))
        };
        let end = text.split_inclusive('\n').take_while(is_header).map(str::len).sum();
        Self { head: text[..end].to_owned(), body: text[end..].to_owned() }
    }

    /// The first field with this name, unfolded.
    fn get(&self, name: &str) -> Option<String> {
        let unfolded = self.head.replace('\r', "").replace("\n ", " ").replace("\n\t", " ");
        let mut fields = unfolded.lines().filter_map(|line| line.split_once(':'));
        fields
            .find(|(field, _)| field.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim().to_owned())
    }

    /// The whole text, with those of these lines that it lacks at the end of the header.
    pub fn with(&self, lines: &[String]) -> String {
        let ending = if self.head.contains("\r\n") { "\r\n" } else { "\n" };
        let mut text = self.head.clone();
        // Extras came with version 2.1.
        if let Some(old) = self.get("Metadata-Version").filter(|version| version.as_str() < "2.1") {
            text = text.replacen(&format!("Metadata-Version: {old}"), "Metadata-Version: 2.1", 1);
        }
        if !text.ends_with('\n') {
            text += ending;
        }
        for line in lines.iter().filter(|line| !self.head.lines().any(|held| held == *line)) {
            text.extend([line, ending]);
        }
        text + &self.body
    }
}

pub(super) struct Identity {
    /// The name of the `.dist-info` folder.
    pub dist_info: String,
    pub name: String,
    pub version: String,
    pub tag: String,
    /// What tells two builds of one version apart.
    pub build: Option<String>,
    pub metadata: Headers,
}

/// Whether Python's packaging accepts this as the name of a package.
pub(super) fn is_package_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

impl Identity {
    pub fn read(source: &Source) -> Result<Self> {
        let folders =
            source.members.iter().filter_map(|member| Some(member.name.split_once('/')?.0));
        let found: BTreeSet<_> = folders.filter(|name| name.ends_with(".dist-info")).collect();
        let (Some(&dist_info), 1) = (found.first(), found.len()) else {
            let cause = format!("a wheel has one .dist-info folder, but this has {}", found.len());
            return Err(Error::malformed(cause).in_file(&source.path));
        };
        let read =
            |file| source.text(&format!("{dist_info}/{file}")).map(|text| Headers::parse(&text));
        let metadata = read("METADATA")?;
        let wheel = read("WHEEL")?;
        // They all become part of file names.
        let field = |headers: &Headers, file: &str, name: &str, is_valid: fn(&str) -> bool| {
            match headers.get(name) {
                Some(value) if is_valid(&value) => Ok(value),
                Some(value) => Err(Error::malformed(format!("{value:?} is not a valid {name}"))),
                None => Err(Error::malformed(format!("it has no {name} field"))),
            }
            .in_file(source.path.join(dist_info).join(file))
        };
        let is_version = |text: &str| is_package_name(&text.replace(['+', '!'], "."));
        let is_tag = |text: &str| is_package_name(text) && text.split('-').count() == 3;
        let is_build = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_digit())
                && is_package_name(text)
                && !text.contains('-')
        };
        // Installers go by the file's name. Its third part is a build tag if it starts with a digit.
        let in_name = source
            .wheel_stem()
            .and_then(|stem| stem.split('-').nth(2))
            .filter(|part| is_build(part));
        let build = match (in_name, wheel.get("Build")) {
            (Some(build), _) => Some(build.to_owned()),
            (None, Some(_)) => Some(field(&wheel, "WHEEL", "Build", is_build)?),
            (None, None) => None,
        };
        Ok(Self {
            build,
            dist_info: dist_info.to_owned(),
            name: field(&metadata, "METADATA", "Name", is_package_name)?,
            version: field(&metadata, "METADATA", "Version", is_version)?,
            tag: field(&wheel, "WHEEL", "Tag", is_tag)?,
            metadata,
        })
    }

    /// What the names of archives start with.
    pub fn group(&self) -> String {
        self.name.to_ascii_lowercase().replace('-', "_")
    }

    /// The file name of a package's wheel for this version and build, without `.whl`.
    pub fn file_stem_of(&self, package: &str) -> String {
        let build = self.build.as_ref().map_or(String::new(), |build| format!("-{build}"));
        format!("{}{build}-{}", self.release_of(package), self.tag)
    }

    /// A package at this version, as the names of wheels and `.dist-info` folders spell it.
    pub fn release_of(&self, package: &str) -> String {
        // `1.0-1` means `1.0.post1`; elsewhere in a version, `-` is the same as `_`.
        let (public, local) =
            self.version.split_at(self.version.find('+').unwrap_or(self.version.len()));
        let is_digit = |c: char| c.is_ascii_digit();
        let public = match public.rsplit_once('-') {
            Some((release, post)) if release.ends_with(is_digit) && post.starts_with(is_digit) => {
                format!("{release}.post{post}")
            }
            _ => public.to_owned(),
        };
        let package = package.to_ascii_lowercase().replace(['-', '.'], "_");
        format!("{package}-{}", (public + local).replace('-', "_"))
    }
}
