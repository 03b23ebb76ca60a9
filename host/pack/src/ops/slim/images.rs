//! Slimming each image of a store in its temporary tree, and writing the store again.

use std::path::Path;
use std::sync::Arc;

use kpack_base::output::{WorkFolder, named_by_user};
use kpack_base::{Error, ErrorKind, Result};
use kpack_install::Install;
use kpack_install::image::{Form, Store};
use kpack_install::targets::Selection;

use super::options::{SlimOptions, SlimReport};
use super::plan::{Scope, plan_install};
use crate::change::{Content, Guard, Plan, access, check_apart};
use crate::image::{rewrite_layers, write_store};

/// The images are unpacked only when the plan runs, so it may still refuse then. By that time it has
/// written nothing.
pub(super) fn plan(
    store: Arc<Store>,
    keep: &Selection,
    options: &SlimOptions,
    scope: Scope,
) -> Result<Plan<SlimReport>> {
    let (keep, mut options) = (keep.clone(), options.clone());
    let mut guard = Guard::new(options.force, &options.progress);
    let output = match options.output.take() {
        _ if options.dry_run => None,
        Some(folder) if store.form == Form::ImageFolder => {
            guard = guard.inside(&folder).without_ledger();
            guard.writes(folder.join("index.json"), Content::Made);
            Some(folder)
        }
        Some(file) => {
            let name = store.path.file_name().unwrap_or_default();
            let file = named_by_user(&if file.is_dir() { file.join(name) } else { file })?;
            guard.writes(file.clone(), Content::Named);
            Some(file)
        }
        None => {
            let cause =
                "an image or archive is not changed in place; name the new one with `slim -o`";
            return Err(Error::new(ErrorKind::InvalidArgument, cause).in_file(&store.path));
        }
    };
    output.iter().try_for_each(|output| check_apart(&store.path, output))?;
    guard.reads(&store.path);
    guard.approve(move |change| {
        let scratch = WorkFolder::scratch()?;
        let mut report = SlimReport { dry_run: options.dry_run, ..SlimReport::default() };
        let mut layers = Vec::new();
        for position in 0..store.images.len() {
            let SlimOptions { threads, progress, .. } = &options;
            let install = Install::of_image(&store, position, *threads, progress)?;
            let (install, plan) = plan_install(None, install, &keep, &options, scope)?;
            report.append(plan.run()?);
            if let Some(image) = install.image().filter(|_| output.is_some()) {
                layers.push(rewrite_layers(image, scratch.path(), *threads, progress)?);
            }
        }
        if let Some(output) = &output {
            let readers = access::common_readers([&store.path]);
            write_store(
                &store,
                &layers,
                (Path::new(output), scratch.path()),
                readers,
                change,
                &mut report.notes,
            )?;
        }
        Ok(SlimReport { image: output, needs_output: true, ..report })
    })
}
