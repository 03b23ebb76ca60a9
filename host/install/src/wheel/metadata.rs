//! Who a wheel says it is, and the mail-style headers in which it says so.

use std::collections::BTreeSet;

use kpack_base::{Error, InFile, Result};
use mailparse::MailHeaderMap;
use pep440_rs::Version;

use super::source::Source;

/// How the summary of each of our device wheels starts.
pub const DEVICE_SUMMARY: &str = "GPU code of";

/// METADATA or WHEEL: header lines, and then perhaps a description.
#[derive(Debug)]
pub struct Headers {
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

    /// Each field with this name, unfolded.
    pub fn all(&self, name: &str) -> Vec<String> {
        let (fields, _) = mailparse::parse_headers(self.head.as_bytes()).unwrap_or_default();
        fields.get_all_values(name).iter().map(|value| value.trim().to_owned()).collect()
    }

    fn get(&self, name: &str) -> Option<String> {
        self.all(name).into_iter().next()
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

/// Who a wheel says it is.
#[derive(Debug)]
pub struct Identity {
    /// The name of the `.dist-info` folder.
    pub dist_info: String,
    /// The package's name.
    pub name: String,
    /// Its version.
    pub version: Version,
    /// The tags of the file's name, such as `py2.py3-none-any`, or else `first_tag`.
    pub tag: String,
    /// The first tag in WHEEL, which is out of date if the file was only renamed.
    pub first_tag: String,
    /// What tells two builds of one version apart.
    pub build: Option<String>,
    /// Its METADATA.
    pub metadata: Headers,
}

/// Whether Python's packaging accepts this as the name of a package.
pub fn is_package_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

/// The spelling by which installers compare the names of packages.
pub fn normalized_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase()
}

/// A member's path from `site-packages`, if it is installed there.
pub fn installed_name(member: &str) -> Option<&str> {
    match member.split_once('/') {
        // Installers empty these two into site-packages. Where the others go depends on the system.
        Some((top, rest)) if top.ends_with(".data") => {
            rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/"))
        }
        _ => Some(member),
    }
}

impl Identity {
    /// Reads METADATA, WHEEL and the name of the file.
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
        // Each of these becomes part of a file name, so each must be safe in one.
        let field = |headers: &Headers, file: &str, name: &str, is_valid: fn(&str) -> bool| {
            match headers.get(name) {
                Some(value) if is_valid(&value) => Ok(value),
                Some(value) => Err(Error::malformed(format!("{value:?} is not a valid {name}"))),
                None => Err(Error::malformed(format!("it has no {name} field"))),
            }
            .in_file(source.path.join(dist_info).join(file))
        };
        let is_version = |text: &str| text.parse::<Version>().is_ok();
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
        let before_tags = if in_name.is_some() { 3 } else { 2 };
        let named_tag = source
            .wheel_stem()
            .map(|stem| Vec::from_iter(stem.split('-').skip(before_tags).take(3)).join("-"))
            .filter(|tag| is_tag(tag));
        let name = field(&metadata, "METADATA", "Name", is_package_name)?;
        let version = field(&metadata, "METADATA", "Version", is_version)?;
        let first_tag = field(&wheel, "WHEEL", "Tag", is_tag)?;
        Ok(Self {
            build,
            dist_info: dist_info.to_owned(),
            name,
            version: version.parse().expect("it is a valid version"),
            tag: named_tag.unwrap_or_else(|| first_tag.clone()),
            first_tag,
            metadata,
        })
    }

    /// Whether it is one of our device wheels.
    pub fn is_device(&self) -> bool {
        self.metadata.get("Summary").is_some_and(|summary| summary.starts_with(DEVICE_SUMMARY))
    }

    /// Each single tag that `tag` stands for, as WHEEL lists them.
    pub fn tags(&self) -> Vec<String> {
        let mut parts = self.tag.split('-').map(|part| part.split('.'));
        let first = Vec::from_iter(parts.next().into_iter().flatten().map(str::to_owned));
        parts.fold(first, |starts, part| {
            let longer = |start| part.clone().map(move |end| format!("{start}-{end}"));
            starts.into_iter().flat_map(longer).collect()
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
        format!("{}-{}", package.to_ascii_lowercase().replace(['-', '.'], "_"), self.version)
    }
}
