//! A crate's modules: what each defines, imports and mentions.
//!
//! Every `cfg` counts as on, except that `#[cfg(test)]` modules are left out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, ItemMod, ItemUse, Meta, UseTree, Visibility};

/// The segments of a path such as `crate::archive::Index`.
pub type ItemPath = Vec<String>;

/// A file, or a `mod name { … }` in one. Modules refer to each other by their place in the list.
#[derive(Default)]
pub struct Module {
    pub name: String,
    pub file: PathBuf,
    pub parent: Option<usize>,
    pub definitions: BTreeSet<String>,
    pub imports: Vec<Import>,
    /// The paths in its code and in its private `use` declarations. A macro's name ends in `!`.
    pub mentions: BTreeSet<ItemPath>,
}

/// One name that a `use` declaration brings into scope.
pub struct Import {
    /// `None` for a glob.
    pub name: Option<String>,
    pub path: ItemPath,
}

/// Reads the crate that starts at `root_file`. Its root module comes first.
pub fn read(root_file: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    let root = Module { file: root_file.to_owned(), ..Module::default() };
    add_file(&mut modules, root, &root_file.with_file_name(""))?;
    Ok(modules)
}

/// `folder` holds the files of the module's children.
fn add_file(modules: &mut Vec<Module>, module: Module, folder: &Path) -> Result<()> {
    let context = || format!("cannot read {}", module.file.display());
    let text = fs::read_to_string(&module.file).with_context(context)?;
    let syntax = syn::parse_file(&text).with_context(context)?;
    add_items(modules, module, &syntax.items, folder)
}

fn add_items(
    modules: &mut Vec<Module>,
    module: Module,
    items: &[Item],
    folder: &Path,
) -> Result<()> {
    let index = modules.len();
    modules.push(module);
    for item in items {
        if let Item::Mod(child) = item {
            add_child(modules, index, child, folder)?;
        } else {
            modules[index].definitions.extend(defined_name(item));
            modules[index].visit_item(item);
        }
    }
    Ok(())
}

fn add_child(
    modules: &mut Vec<Module>,
    parent: usize,
    child: &ItemMod,
    folder: &Path,
) -> Result<()> {
    if child.attrs.iter().any(is_cfg_test) {
        return Ok(());
    }
    let name = child.ident.to_string();
    let folder = folder.join(&name);
    let mut module = Module {
        name,
        file: modules[parent].file.clone(),
        parent: Some(parent),
        ..Module::default()
    };
    if let Some((_, items)) = &child.content {
        return add_items(modules, module, items, &folder);
    }
    module.file = match child.attrs.iter().find_map(explicit_path) {
        Some(path) => module.file.with_file_name(path),
        None if folder.join("mod.rs").exists() => folder.join("mod.rs"),
        None => folder.with_extension("rs"),
    };
    add_file(modules, module, &folder)
}

/// The value of `#[path = "…"]`.
fn explicit_path(attribute: &Attribute) -> Option<String> {
    if let Meta::NameValue(pair) = &attribute.meta
        && pair.path.is_ident("path")
        && let Expr::Lit(value) = &pair.value
        && let syn::Lit::Str(path) = &value.lit
    {
        return Some(path.value());
    }
    None
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn segments(path: &syn::Path) -> ItemPath {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

/// A lone name in lower case that is not called is taken for a local variable.
fn is_variable(path: &[String]) -> bool {
    matches!(path, [name] if !name.starts_with(char::is_uppercase))
}

fn flatten(tree: &UseTree, mut path: ItemPath, imports: &mut Vec<Import>) {
    let (last, rename) = match tree {
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            return flatten(&step.tree, path, imports);
        }
        UseTree::Group(group) => {
            for tree in &group.items {
                flatten(tree, path.clone(), imports);
            }
            return;
        }
        UseTree::Glob(_) => return imports.push(Import { name: None, path }),
        UseTree::Name(leaf) => (&leaf.ident, None),
        UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
    };
    if last != "self" {
        path.push(last.to_string());
    }
    imports.push(Import { name: rename.or_else(|| path.last().cloned()), path });
}

impl Module {
    /// Finds the paths among a macro's arguments, which have no fixed syntax.
    fn scan_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is_punct = |at: usize, wanted: char| match tokens.get(at) {
            Some(TokenTree::Punct(punct)) => punct.as_char() == wanted,
            _ => false,
        };
        let mut path = ItemPath::new();
        for (at, token) in tokens.iter().enumerate() {
            let name = match token {
                TokenTree::Ident(name) => name,
                TokenTree::Group(group) => {
                    self.scan_tokens(group.stream());
                    continue;
                }
                _ => continue,
            };
            let is_member = at >= 2 && is_punct(at - 1, '.') && !is_punct(at - 2, '.');
            if is_member {
                continue;
            }
            path.push(name.to_string());
            let is_separator_next = is_punct(at + 1, ':') && is_punct(at + 2, ':');
            if is_separator_next && matches!(tokens.get(at + 3), Some(TokenTree::Ident(_))) {
                continue;
            }
            let path = std::mem::take(&mut path);
            let is_called = match tokens.get(at + 1) {
                Some(TokenTree::Group(group)) => group.delimiter() == Delimiter::Parenthesis,
                _ => false,
            };
            if is_punct(at + 1, '!') && !is_punct(at + 2, '=') {
                self.mention_macro(path);
            } else if is_called || !is_variable(&path) {
                self.mentions.insert(path);
            }
        }
    }

    fn mention_macro(&mut self, mut path: ItemPath) {
        if let Some(name) = path.last_mut() {
            name.push('!');
        }
        self.mentions.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, declaration: &ItemUse) {
        let mut imports = Vec::new();
        flatten(&declaration.tree, ItemPath::new(), &mut imports);
        if matches!(declaration.vis, Visibility::Inherited) {
            self.mentions.extend(imports.iter().map(|import| import.path.clone()));
        }
        self.imports.extend(imports);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = segments(path);
        if !is_variable(&names) {
            self.mentions.insert(names);
        }
        visit::visit_path(self, path);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(function) = &*call.func {
            self.mentions.insert(segments(&function.path));
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.mention_macro(segments(&call.path));
        self.scan_tokens(call.tokens.clone());
    }

    /// The path in `pub(in crate::a)` uses nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
