//! Which code of an install stays: all that the kept GPUs use, with or without an override.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_install::component::{Collection, Component, Part};
use kpack_install::machine::{Machine, Override};
use kpack_install::note::{NoteKind, Notes, comma_separated};
use kpack_install::targets::{Reach, Selection, TargetId, TargetKind};
use kpack_install::verdict::{Judge, Losses};
use kpack_install::{Found, Install, Kind, Unneeded};

/// The GPUs that must still work, and the code that they need.
pub(super) struct Keeping {
    /// As the user named them.
    named: Selection,
    /// Each GPU that those stand for.
    pub gpus: Vec<TargetId>,
    /// What these GPUs load, also under the overrides that they need.
    pub code: Selection,
    /// This machine, if the install is changed where it runs.
    pub machine: Machine,
}

impl Keeping {
    pub fn new(
        install: &Install,
        components: &[Component<'_>],
        named: &Selection,
        machine: Machine,
    ) -> Result<Self> {
        let gpus = named.expanded(&[TargetKind::Family, TargetKind::Generic]);
        // If a named GPU is in this machine under an override, keep the code that it really loads.
        let here = machine
            .gpus
            .iter()
            .filter(|gpu| gpus.targets().iter().any(|named| named.processor() == gpu.own));
        let seen =
            here.filter(|gpu| gpu.seen_as != gpu.own).map(|gpu| TargetId::of_label(&gpu.seen_as));
        // An image is built with no GPU at hand, but under the variables that it runs with.
        let seen = seen.chain(gpus.targets().iter().filter_map(|gpu| install.overridden(gpu)));
        let gpus = Selection::new(gpus.targets().iter().cloned().chain(seen), Reach::Loadable);
        let mut code = [named.targets(), gpus.targets()].concat();
        let judge = Judge {
            install,
            machine: &Machine::default(),
            losses: &Losses::default(),
            examiner: None,
        };
        for gpu in
            gpus.targets().iter().filter(|gpu| Override::all_for(gpu.processor()).count() > 0)
        {
            for component in components {
                // An override holds for the whole process, so every component needs its code.
                if judge.judge(component, gpu)?.is_helped_by_override {
                    code.extend(
                        Override::all_for(gpu.processor())
                            .map(|setting| TargetId::of_label(setting.loads)),
                    );
                    break;
                }
            }
        }
        let patched = Machine { loads_siblings: true, ..Machine::default() };
        for (gpu, sibling) in gpus.targets().iter().filter_map(|gpu| Some((gpu, gpu.sibling()?))) {
            for component in components.iter().filter(|_| machine.loads_siblings) {
                let with_sibling = Judge { machine: &patched, ..judge }.judge(component, gpu)?;
                if judge.judge(component, gpu)?.worse_than(&with_sibling).is_some() {
                    code.push(sibling);
                    break;
                }
            }
        }
        let code = Selection::new(code, Reach::Loadable);
        Ok(Self { named: named.clone(), gpus: gpus.targets().to_vec(), code, machine })
    }

    /// Only code that is certainly for other GPUs goes. SPIR-V, for one, may serve any.
    pub fn keeps(&self, label: &str) -> bool {
        let target = TargetId::of_label(label);
        matches!(target.kind(), TargetKind::Spirv | TargetKind::Other)
            || self.code.includes(&target)
    }

    fn keeps_database_file(&self, file: &Found) -> bool {
        let mut target = file.database.iter().map(|database| &database.target);
        target.any(|target| self.keeps(target.as_str()) || self.code.includes_database(target))
    }

    /// What each file of the tree loses. Those with bundles lose nothing unless `rewrites_bundles`.
    pub fn losses(
        &self,
        install: &Install,
        rewrites_bundles: bool,
        notes: &mut Notes,
    ) -> Result<Losses> {
        let mut losses = Losses::default();
        let mut foreign_objects = Vec::new();
        for file in install.files.iter().filter(|file| file.is_file() || file.damage.is_some()) {
            // A database's file goes by its name alone.
            let read = file
                .damage
                .clone()
                .filter(|_| file.database.is_none())
                .map_or_else(|| file.targets(), Err);
            let Some(labels) = pass_over_damage(read, install, notes)? else { continue };
            let going =
                BTreeSet::from_iter(labels.keys().filter(|label| !self.keeps(label)).cloned());
            let path = &file.path();
            if going.is_empty() || self.keeps_database_file(file) {
                continue;
            } else if file.database.is_some() || file.kind == Kind::Archive {
                losses.code.insert(file.real.clone(), going);
            } else if file.kind == Kind::CodeObject {
                foreign_objects.push(file);
            } else if going.len() == labels.len() {
                notes.about(path, NoteKind::NoCode, left_whole(going));
            } else if rewrites_bundles {
                losses.code.insert(file.real.clone(), going);
            } else {
                notes.about(
                    path,
                    NoteKind::Unchanged,
                    "not split, so left whole; `kpack slim` shrinks it",
                );
            }
        }
        if let Some(first) = foreign_objects.first() {
            let note = format_args!(
                "loose code objects for other GPUs stay, because a program may open them by name; there are {}, such as this",
                foreign_objects.len()
            );
            notes.about(&first.path(), NoteKind::Unchanged, note);
        }
        self.spare_owners(install, &mut losses, notes)?;
        for Unneeded { file, is_superseded } in install.unneeded_archives() {
            if is_superseded {
                losses.code.insert(file.real.clone(), file.targets()?.keys().cloned().collect());
                losses.spared.remove(&file.real);
                notes.forget(&file.path());
            }
            let fate = if is_superseded { "it goes, because" } else { "you may not need it:" };
            let note = format_args!("{fate} no binary of this tree gets code from it");
            notes.about(&file.path(), NoteKind::Hint, note);
        }
        self.spare_what_links_need(install, &mut losses);
        Ok(losses)
    }

    /// A binary with nothing for the kept GPUs keeps all its code in archives, as a fat one does.
    /// So does the owner of entries that no binary of the tree asks for, which may be elsewhere.
    fn spare_owners(
        &self,
        install: &Install,
        losses: &mut Losses,
        notes: &mut Notes,
    ) -> Result<()> {
        let mut asked_for = HashSet::new();
        for file in install.with_outside().filter(|file| file.kind == Kind::Split) {
            let Some(binary) = pass_over_damage(install.packed(file), install, notes)? else {
                continue;
            };
            let labels = install.installed_targets(binary);
            let is_spared = !labels.is_empty() && !labels.iter().any(|label| self.keeps(label));
            for archive in &binary.archives {
                asked_for.insert((archive, binary.kernel_name.clone()));
                if is_spared {
                    losses
                        .spared
                        .entry(archive.clone())
                        .or_default()
                        .insert(binary.kernel_name.clone());
                }
            }
            if is_spared {
                notes.about(&file.path(), NoteKind::NoCode, left_whole(labels));
            }
        }
        let mut unasked = Vec::new();
        let mut has_kept_code = HashMap::<String, bool>::new();
        for file in
            install.files.iter().filter(|file| file.kind == Kind::Archive && file.targets().is_ok())
        {
            for (owner, labels) in install.archive(&file.real)?.owners() {
                *has_kept_code.entry(owner.to_owned()).or_default() |=
                    labels.iter().any(|label| self.keeps(label));
                if !asked_for.contains(&(&file.real, owner.to_owned())) {
                    unasked.push((file, owner.to_owned()));
                }
            }
        }
        for (file, owner) in unasked.into_iter().filter(|(_, owner)| !has_kept_code[owner]) {
            let note =
                format_args!("its code of {owner} stays, because none of that is for a kept GPU");
            notes.about(&file.path(), NoteKind::NoCode, note);
            losses.spared.entry(file.real.clone()).or_default().insert(owner);
        }
        Ok(())
    }

    /// Whatever a link that stays leads through or to stays too. Only the links of a database for
    /// other GPUs, and those that stand for an archive, may go with their files.
    fn spare_what_links_need(&self, install: &Install, losses: &mut Losses) {
        let stays = |link: &&Found| match &link.database {
            Some(_) => self.keeps_database_file(link),
            None => !link.has_extension("kpack"),
        };
        let mut pending =
            Vec::from_iter(install.files.iter().filter(|file| file.is_link()).filter(stays));
        let mut followed = HashSet::new();
        while let Some(link) = pending.pop() {
            if !followed.insert(&link.real) {
                continue;
            }
            for needed in install.route_of(link) {
                // A link such as `lib` to `usr/lib` asks for no GPU's files.
                let is_for_one_gpu = link.database.is_some() || needed.database.is_some();
                for file in [needed]
                    .into_iter()
                    .chain(install.inside(needed).take_while(|_| is_for_one_gpu))
                {
                    if file.is_link() {
                        pending.push(file);
                    } else if file.database.is_some() || file.kind == Kind::Archive {
                        losses.code.remove(&file.real);
                    }
                }
            }
        }
    }

    /// A slip in a target's name must not cost the code that was meant. So this refuses if there is
    /// no code for any named target, or none for one that is no known GPU.
    pub fn check_names(
        &self,
        install: &Install,
        components: &[Component<'_>],
        notes: &mut Notes,
    ) -> Result<()> {
        let mut labels = BTreeSet::new();
        for part in components.iter().flat_map(|component| &component.parts) {
            let files = match part {
                Part::Fat(file) => std::slice::from_ref(file),
                Part::Files(files) if files.collection == Collection::Loose => {
                    &Vec::from_iter(files.files.iter().copied().filter(|file| file.has_bundles()))
                }
                Part::Files(files) => &files.files,
                Part::Split(file) => {
                    labels.extend(
                        install
                            .packed(file)
                            .iter()
                            .flat_map(|binary| install.installed_targets(binary)),
                    );
                    continue;
                }
            };
            labels.extend(
                files.iter().flat_map(|file| file.targets()).flat_map(|own| own.keys().cloned()),
            );
        }
        let present = BTreeSet::from_iter(labels.iter().map(|label| TargetId::of_label(label)));
        let is_served = |named: &&TargetId| {
            let overrides = Override::all_for(named.processor())
                .map(|setting| TargetId::of_label(setting.loads));
            let mut stand_ins = overrides
                .chain([(*named).clone(), named.without_strict()])
                .chain(named.known_gpus())
                .chain(named.sibling().filter(|_| self.machine.loads_siblings));
            stand_ins.any(|gpu| gpu.has_code_in(present.iter()))
        };
        let unserved =
            Vec::from_iter(self.named.targets().iter().filter(|named| !is_served(named)));
        if present.is_empty() || unserved.is_empty() {
            return Ok(());
        }
        let names = comma_separated(&unserved);
        let is_a_slip = unserved.len() == self.named.targets().len()
            || unserved.iter().any(|gpu| gpu.known_gpus().is_empty());
        if is_a_slip && !labels.iter().all(|label| self.keeps(label)) {
            let cause = format!(
                "there is no code for {names}, only for {}; nothing was deleted",
                comma_separated(present)
            );
            return Err(Refusal::WouldLoseCode.because(cause).in_file(&install.path));
        }
        notes.add(&install.path, NoteKind::NoCode, format_args!("there is no code for {names}"));
        Ok(())
    }
}

fn left_whole(labels: BTreeSet<String>) -> String {
    format!("left whole, because it has code only for {}", comma_separated(labels))
}

/// A damaged file of a tree stays whole, with a note.
fn pass_over_damage<T>(read: Result<T>, install: &Install, notes: &mut Notes) -> Result<Option<T>> {
    use ErrorKind::{InvalidFormat, InvalidMarker, MalformedToc, UnsupportedVersion};
    let is_damage = |error: &Error| {
        matches!(error.kind(), InvalidFormat | InvalidMarker | MalformedToc | UnsupportedVersion)
    };
    match read {
        Err(error) if install.is_tree && is_damage(&error) => {
            let path: &Path = error.path().unwrap_or(&install.path);
            notes.about(
                path,
                NoteKind::NotExamined,
                format_args!("left whole, because {}", error.cause()),
            );
            Ok(None)
        }
        read => read.map(Some),
    }
}
