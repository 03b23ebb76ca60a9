//! `reports.py`: a dataclass for each report, and for each type that one holds.
//!
//! A report is a struct under `host` that derives `Serialize` and whose name ends in `Report`. A
//! class has its struct's name, or that of its `#[serde(rename)]`. The structs are read from their
//! source, so that what ships needs no schema. What this cannot translate is an error.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, bail};
use kpack_tests::product::root;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, GenericArgument, Item, ItemStruct, Meta, PathArguments, Token, Type};
use walkdir::WalkDir;

/// What operations return under other names.
const OTHER_REPORTS: [&str; 3] = ["Normalized", "Trace", "Unbundled"];

/// Types that serialize as another does.
const STAND_INS: [(&str, &str); 4] = [
    ("Error", "ArtifactProblem"),
    ("ScannedFile", "ScannedFields"),
    ("SerializedKernels", "ObjectKernels"),
    ("TargetId", "String"),
];

const START: &str = r#""""What the operations return. The fields are those that ``--json`` prints; sizes are in bytes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, List, Optional
"#;

pub fn generate() -> Result<String> {
    let source = Source::read()?;
    let mut module = Module { source: &source, defined: BTreeSet::new(), text: String::new() };
    for (name, items) in &source.structs {
        let is_report = |item| class_name(item).ends_with("Report");
        if items.iter().any(is_report) || OTHER_REPORTS.contains(&name.as_str()) {
            module.class(name)?;
        }
    }
    Ok(format!("{}{START}{}", super::HEADER, module.text))
}

/// The types that derive `Serialize`, by name.
#[derive(Default)]
struct Source {
    structs: BTreeMap<String, Vec<ItemStruct>>,
    /// The enums that serialize as the name of a variant, with those names.
    names: BTreeMap<String, Vec<String>>,
}

impl Source {
    fn read() -> Result<Self> {
        let mut source = Self::default();
        for entry in WalkDir::new(root().join("host")) {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                source
                    .add(&fs::read_to_string(&path)?)
                    .with_context(|| path.display().to_string())?;
            }
        }
        Ok(source)
    }

    fn add(&mut self, text: &str) -> Result<()> {
        let serializes = |attributes| setting(attributes, "derive", "Serialize").is_some();
        for item in &syn::parse_file(text)?.items {
            match item {
                Item::Struct(item) if serializes(&item.attrs) => {
                    self.structs.entry(item.ident.to_string()).or_default().push(item.clone());
                }
                Item::Enum(item)
                    if serializes(&item.attrs)
                        && serde(&item.attrs, "rename_all")
                            .is_some_and(|case| case == "snake_case")
                        && item.variants.iter().all(|variant| variant.fields.is_empty()) =>
                {
                    let names = item.variants.iter().map(|it| snake_case(&it.ident.to_string()));
                    self.names.insert(item.ident.to_string(), names.collect());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

struct Module<'a> {
    source: &'a Source,
    defined: BTreeSet<String>,
    text: String,
}

impl Module<'_> {
    /// Defines a struct's class, after those that it needs, and gives its name.
    fn class(&mut self, name: &str) -> Result<String> {
        let Some([item]) = self.source.structs.get(name).map(Vec::as_slice) else {
            bail!("not exactly one struct {name} derives Serialize; see STAND_INS in {}", file!());
        };
        let is_open = |field: &syn::Field| {
            serde(&field.attrs, "flatten").is_some()
                && parts(&field.ty).is_ok_and(|(name, _)| name == "Map")
        };
        if item.fields.iter().any(is_open) {
            return Ok("Dict[str, Any]".into());
        }
        let class = class_name(item);
        if self.defined.insert(name.to_owned()) {
            let definition = self.definition(item).with_context(|| format!("in {name}"))?;
            self.text += &format!("\n@dataclass(frozen=True)\nclass {class}{definition}");
        }
        Ok(class)
    }

    /// What follows the name of a class.
    fn definition(&mut self, item: &ItemStruct) -> Result<String> {
        let mut bases = Vec::new();
        let mut fields = String::new();
        // Python wants these last.
        let mut fields_with_defaults = String::new();
        for field in item.fields.iter().filter(|field| serde(&field.attrs, "skip").is_none()) {
            let own_name = field.ident.as_ref().context("a field has no name")?.to_string();
            let name = serde(&field.attrs, "rename").unwrap_or(own_name);
            let kind = match self.annotation(&field.ty)? {
                // Some paths are text already in Rust.
                kind if name == "path" => kind.replace("str", "Path"),
                kind => kind,
            };
            let mut summary = summary(&field.attrs);
            if let Some(names) = self.source.names.get(&parts(&field.ty)?.0) {
                summary += &format!(" One of {}.", names.join(", "));
            }
            let comment = if summary.is_empty() { summary } else { format!("  # {summary}") };
            if serde(&field.attrs, "flatten").is_some() && name != "notes" {
                bases.push(kind);
            } else if serde(&field.attrs, "skip_serializing_if").is_some() {
                fields_with_defaults +=
                    &format!("    {name}: {kind} = {}{comment}\n", empty(&kind)?);
            } else {
                fields += &format!("    {name}: {kind}{comment}\n");
            }
        }
        let method = match item.ident.to_string().as_str() {
            "Note" => "    def __str__(self) -> str: return self.message\n",
            _ if fields.contains("    ok: bool") => {
                "    def __bool__(self) -> bool: return self.ok\n"
            }
            _ => "",
        };
        let bases =
            if bases.is_empty() { String::new() } else { format!("({})", bases.join(", ")) };
        let summary = summary(&item.attrs);
        Ok(format!("{bases}:\n    \"\"\"{summary}\"\"\"\n{fields}{fields_with_defaults}{method}"))
    }

    fn annotation(&mut self, kind: &Type) -> Result<String> {
        let (name, parameters) = parts(kind)?;
        let stand_in = STAND_INS.iter().find(|(own, _)| *own == name);
        Ok(match (stand_in.map_or(&*name, |(_, other)| other), &parameters[..]) {
            ("bool", []) => "bool".into(),
            ("u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64", []) => "int".into(),
            ("f32" | "f64", []) => "float".into(),
            ("String" | "str", []) => "str".into(),
            ("PathBuf" | "Path", []) => "Path".into(),
            ("Notes", []) => format!("List[{}]", self.class("Note")?),
            ("Box" | "Cow", [inner]) => self.annotation(inner)?,
            ("Option", [inner]) => format!("Optional[{}]", self.annotation(inner)?),
            ("Vec" | "BTreeSet", [item]) => format!("List[{}]", self.annotation(item)?),
            ("BTreeMap", [key, value]) => {
                format!("Dict[{}, {}]", self.annotation(key)?, self.annotation(value)?)
            }
            (name, _) if self.source.names.contains_key(name) => "str".into(),
            (name, _) => self.class(name)?,
        })
    }
}

/// The value of a field that the JSON leaves out.
fn empty(annotation: &str) -> Result<&'static str> {
    Ok(match annotation.split('[').next() {
        Some("Optional") => "None",
        Some("List") => "field(default_factory=list)",
        Some("Dict") => "field(default_factory=dict)",
        Some("int") => "0",
        Some("bool") => "False",
        _ => bail!("a field of type {annotation} has no empty value"),
    })
}

/// A type's name without its module, and its parameters.
fn parts(kind: &Type) -> Result<(String, Vec<&Type>)> {
    let last = match kind {
        Type::Reference(reference) => return parts(&reference.elem),
        Type::Path(path) => path.path.segments.last().context("a type has no name")?,
        _ => bail!("only named types have a form in Python"),
    };
    let mut parameters = Vec::new();
    if let PathArguments::AngleBracketed(arguments) = &last.arguments {
        for argument in &arguments.args {
            if let GenericArgument::Type(parameter) = argument {
                parameters.push(parameter);
            }
        }
    }
    Ok((last.ident.to_string(), parameters))
}

fn snake_case(name: &str) -> String {
    let mut text = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}

fn class_name(item: &ItemStruct) -> String {
    serde(&item.attrs, "rename").unwrap_or_else(|| item.ident.to_string())
}

fn serde(attributes: &[Attribute], key: &str) -> Option<String> {
    setting(attributes, "serde", key)
}

/// The text of `#[list(key = "text")]`. It is empty for `#[list(key)]`.
fn setting(attributes: &[Attribute], list: &str, key: &str) -> Option<String> {
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident(list))
        .flat_map(|list| list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated))
        .flatten()
        .find(|meta| meta.path().segments.last().is_some_and(|last| last.ident == key))
        .map(|meta| text_of(&meta))
}

fn text_of(meta: &Meta) -> String {
    if let Meta::NameValue(pair) = meta
        && let Expr::Lit(value) = &pair.value
        && let syn::Lit::Str(text) = &value.lit
    {
        return text.value();
    }
    String::new()
}

/// The first paragraph of a doc comment, on one line and without its links.
fn summary(attributes: &[Attribute]) -> String {
    let docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.map(|doc| text_of(&doc.meta)).take_while(|line| !line.is_empty());
    let mut text = String::from_iter(lines);
    while let Some((before, link)) = text.split_once("`](")
        && let Some((_, after)) = link.split_once(')')
    {
        text = format!("{before}`{after}");
    }
    text.trim().replace("[`", "`").replace("`]", "`")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classes(rust: &str) -> Result<String> {
        let mut source = Source::default();
        source.add(rust)?;
        let mut module = Module { source: &source, defined: BTreeSet::new(), text: String::new() };
        module.class("Report").map(|_| module.text)
    }

    #[test]
    fn a_class_has_the_fields_that_serde_writes() {
        let rust = r#"
            /// Of a [`part`](super::part).
            #[derive(Serialize)] #[serde(rename = "Part")]
            struct Inner { file: Option<PathBuf> }
            /// All.
            #[derive(Debug, serde::Serialize)]
            struct Report {
                #[serde(skip_serializing_if = "is_zero")] count: u64,
                #[serde(skip)] hidden: Unknown,
                #[serde(flatten)] inner: Inner,
                /// Whether it is.
                ok: bool,
            }"#;
        let python = r#"
@dataclass(frozen=True)
class Part:
    """Of a `part`."""
    file: Optional[Path]

@dataclass(frozen=True)
class Report(Part):
    """All."""
    ok: bool  # Whether it is.
    count: int = 0
    def __bool__(self) -> bool: return self.ok
"#;
        assert_eq!(classes(rust).unwrap(), python);
    }

    #[test]
    fn an_unknown_type_is_an_error() {
        let error = classes("#[derive(Serialize)] struct Report { at: Instant }").unwrap_err();
        assert!(format!("{error:#}").starts_with("in Report: not exactly one struct Instant"));
    }
}
