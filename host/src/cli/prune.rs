//! `kpack prune`

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Result};
use kpack_core::processor::Processor;
use kpack_load::Archive;
use kpack_pack::scan::{Kind, database_target};
use kpack_pack::{normalize_target, targets};

use super::arguments::Jobs;
use super::update::Revision;
use super::{inventory, terminal};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The installed tree
    tree: PathBuf,
    /// The GPUs that must still work
    #[arg(long, value_name = "T,...", required = true)]
    keep: Vec<String>,
    /// Really delete. Without it, only say what would go
    #[arg(short, long, visible_alias = "confirm")]
    yes: bool,
    #[command(flatten)]
    jobs: Jobs,
}

/// A file that loses some or all of its code.
struct Cut {
    path: PathBuf,
    targets: Vec<String>,
    bytes: u64,
    is_whole: bool,
}

/// Code that is for no particular GPU, such as SPIR-V, may serve any.
fn is_kept(target: &str, keep: &[String]) -> bool {
    let target = normalize_target(target).unwrap_or_default();
    !target.starts_with("gfx") || targets::is_kept(&target, keep)
}

/// A symbolic link that leads somewhere.
struct Link {
    path: PathBuf,
    leads_to: PathBuf,
    /// What its own name is for, if that is a database's.
    target: Option<String>,
}

impl Link {
    fn read(relative: &Path, path: PathBuf) -> Option<Self> {
        let leads_to = path.canonicalize().ok()?;
        let target = database_target(relative, leads_to.is_dir());
        Some(Self { path, leads_to, target: target.and_then(|it| normalize_target(&it).ok()) })
    }
}

/// Spares what a kept GPU reaches through a link, and adds the links that would dangle.
fn follow_links(cuts: &mut Vec<Cut>, links: Vec<Link>, keep: &[String]) {
    let is_needed = |link: &&Link| link.target.as_ref().is_some_and(|it| is_kept(it, keep));
    let needed: BTreeSet<_> = links.iter().filter(is_needed).map(|it| &*it.leads_to).collect();
    cuts.retain(|cut| !real_path(&cut.path).ancestors().any(|it| needed.contains(it)));
    let deleted: BTreeMap<_, _> = (cuts.iter().filter(|cut| cut.is_whole))
        .map(|cut| (real_path(&cut.path), cut.targets.clone()))
        .collect();
    let dangling = links.into_iter().filter_map(|Link { path, leads_to, .. }| {
        Some(Cut { path, targets: deleted.get(&leads_to)?.clone(), bytes: 0, is_whole: true })
    });
    // They go first, so that a run that is stopped still knows them.
    cuts.splice(..0, dangling);
}

fn plan(arguments: &Arguments, keep: &[String]) -> Result<Vec<Cut>> {
    let (mut cuts, mut present, mut links) = (Vec::new(), BTreeSet::new(), Vec::new());
    inventory::visit(&arguments.tree, arguments.jobs.jobs, |item| {
        present.extend(item.targets.keys().cloned());
        let (kept, cut): (Vec<_>, Vec<_>) =
            item.targets.into_iter().partition(|it| is_kept(&it.0, keep));
        match item.kind {
            Kind::Symlink(_) => links.extend(Link::read(item.relative, item.path)),
            _ if cut.is_empty() => {}
            Kind::Archive | Kind::Database(_) => {
                let bytes = cut.iter().map(|(_, bytes)| bytes).sum();
                let targets = cut.into_iter().map(|(target, _)| target).collect();
                cuts.push(Cut { path: item.path, targets, bytes, is_whole: kept.is_empty() });
            }
            _ => terminal::note(format_args!("{}: not split, so left whole", item.path.display())),
        }
        Ok(())
    })?;
    present.extend(links.iter().filter_map(|link| link.target.clone()));
    follow_links(&mut cuts, links, keep);
    let unserved: Vec<_> =
        keep.iter().filter(|gpu| !targets::has_code_for(present.iter(), gpu)).cloned().collect();
    if present.is_empty() {
        let tree = arguments.tree.display();
        terminal::note(format_args!(
            "{tree}: no archive or database is there; name the folder that holds .kpack"
        ));
        return Ok(cuts);
    }
    let (names, present) = (unserved.join(", "), Vec::from_iter(present).join(", "));
    // A slip in a target's name must not cost the code that was meant.
    let is_slip = |gpu: &String| Processor::by_name(targets::base(gpu)).is_none();
    if (unserved.len() == keep.len() || unserved.iter().any(is_slip)) && !cuts.is_empty() {
        let cause =
            format!("there is no code for {names}, only for {present}; nothing was deleted");
        return Err(Error::refused(cause).in_file(&arguments.tree));
    }
    if !unserved.is_empty() {
        terminal::note(format_args!("there is no code for {names}"));
    }
    Ok(cuts)
}

fn delete(file: &Path, tree: &Path) -> Result<()> {
    fs::remove_file(file).in_file(file)?;
    // A database's folder for a GPU must not outlast its files. Others fail, being not empty.
    let folders = file.ancestors().skip(1).take_while(|it| it.starts_with(tree) && *it != tree);
    let _ = folders.into_iter().try_for_each(fs::remove_dir);
    Ok(())
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    let keep = targets::parse_list(&arguments.keep)?;
    let cuts = plan(&arguments, &keep)?;
    if cuts.is_empty() {
        return terminal::print("There is nothing to prune.");
    }
    let rows = cuts.iter().map(|cut| {
        let action = if cut.is_whole { "delete" } else { "shrink" }.to_owned();
        [action, terminal::size(cut.bytes), cut.targets.join(","), cut.path.display().to_string()]
    });
    terminal::print(terminal::table(["action", ">size", "code for", "file"], rows))?;
    let freed = terminal::size(cuts.iter().map(|cut| cut.bytes).sum());
    if !arguments.yes {
        return terminal::print(format_args!("\nThis was a dry run. Add --yes to free {freed}."));
    }
    for cut in &cuts {
        if cut.is_whole {
            delete(&cut.path, &arguments.tree)?;
        } else {
            let archive = Archive::open(&cut.path)?;
            Revision::new(&archive, |it| is_kept(it.target, &keep), None)
                .write(arguments.jobs.jobs, None)?;
        }
    }
    terminal::print(format_args!("\nFreed {freed}."))
}
