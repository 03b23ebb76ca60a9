//! From a changed tree back to the members of each layer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kpack_base::sys::{self, FileId};
use kpack_base::{InFile, Result};
use kpack_install::image::{Attributes, Member, Unpacked};
use kpack_install::names::ARCHIVE_FOLDER;

/// A member that is written anew, from the tree.
pub(super) struct NewMember {
    pub name: PathBuf,
    pub attributes: Attributes,
    /// Its file in the tree, or `None` for a folder.
    pub file: Option<PathBuf>,
    /// An earlier member of its layer that is the same file.
    pub linked_to: Option<PathBuf>,
}

/// What changes in one layer.
#[derive(Default)]
pub(super) struct Edits {
    /// By position, each member that goes, and what takes its place.
    pub replaced: BTreeMap<usize, Option<NewMember>>,
    pub added: Vec<NewMember>,
}

/// The state of a tree's files now.
struct Tree {
    ids: HashMap<PathBuf, Option<FileId>>,
    /// The files that have been written, or that were several and are now one.
    changed: HashSet<PathBuf>,
    /// What the image did not have, with each folder before what it holds.
    new: Vec<PathBuf>,
}

impl Tree {
    fn read(image: &Unpacked) -> Result<Self> {
        let mut tree = Self { ids: HashMap::new(), changed: HashSet::new(), new: Vec::new() };
        let mut relinked = HashSet::new();
        for listed in kpack_install::list(image.root()) {
            let (place, kind) = listed?;
            let path = image.root().join(&place);
            let file = path.symlink_metadata().in_file(&path)?;
            let id = sys::file_id(&file).filter(|_| kind.is_file());
            match image.nodes.get(&place) {
                None => tree.new.push(place.clone()),
                Some(node)
                    if kind.is_file()
                        && (node.id != id
                            || file.modified().ok() != Some(SystemTime::UNIX_EPOCH)) =>
                {
                    tree.changed.insert(place.clone());
                    relinked.extend(id);
                }
                Some(_) => {}
            }
            tree.ids.insert(place, id);
        }
        let is_relinked =
            |(_, id): &(&PathBuf, &Option<FileId>)| id.is_some_and(|id| relinked.contains(&id));
        tree.changed.extend(tree.ids.iter().filter(is_relinked).map(|(place, _)| place.clone()));
        Ok(tree)
    }
}

/// The edits of each layer. A layer with none stays as it is.
pub(super) fn of(image: &Unpacked) -> Result<Vec<Edits>> {
    let tree = Tree::read(image)?;
    let is_deleted = |place: &Path| {
        image.nodes.get(place).is_some_and(|node| node.is_on_disk) && !tree.ids.contains_key(place)
    };
    // If one name of a file changes or goes, all are written anew, since any may hold its contents.
    let members = image.layers.iter().flatten();
    let touched = members.filter(|member| {
        let is_shown = image
            .nodes
            .get(&member.place)
            .and_then(|node| node.member)
            .is_some_and(|(layer, at)| std::ptr::eq(&image.layers[layer][at], *member));
        is_deleted(&member.place) || (is_shown && tree.changed.contains(&member.place))
    });
    let touched = HashSet::<_>::from_iter(touched.filter_map(|member| member.contents));
    let mut all = Vec::new();
    for (layer, members) in image.layers.iter().enumerate() {
        let mut edits = Edits::default();
        let mut first_names = HashMap::new();
        for (position, member) in members.iter().enumerate() {
            let is_shown = image
                .nodes
                .get(&member.place)
                .is_some_and(|node| node.member == Some((layer, position)));
            let is_touched = member.contents.is_some_and(|number| {
                touched.contains(&number) || image.hidden.get(&number) == Some(&true)
            });
            if is_deleted(&member.place) || (is_touched && !is_shown) {
                edits.replaced.insert(position, None);
            } else if is_touched {
                let id = tree.ids.get(&member.place).copied().flatten();
                let first = id.map(|id| first_names.entry(id).or_insert(&member.name));
                let new = NewMember {
                    name: member.name.clone(),
                    attributes: image
                        .attributes(&member.place)
                        .unwrap_or(&member.attributes)
                        .clone(),
                    file: Some(image.root().join(&member.place)),
                    linked_to: first
                        .filter(|first| **first != &member.name)
                        .map(|first| first.to_owned().clone()),
                };
                edits.replaced.insert(position, Some(new));
            }
        }
        all.push(edits);
    }
    for place in &tree.new {
        add(image, &tree, place, &mut all)?;
    }
    Ok(all)
}

/// A new file lies in `.kpack` beside a binary. It joins that one's layer, and gets its owner and time.
fn add(image: &Unpacked, tree: &Tree, place: &Path, all: &mut [Edits]) -> Result<()> {
    let home =
        place.ancestors().find(|folder| folder.ends_with(ARCHIVE_FOLDER)).and_then(Path::parent);
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    let beside = image.nodes.range(home.unwrap_or(place).to_owned()..);
    let beside = beside.take_while(|(other, _)| home.is_some_and(|home| other.starts_with(home)));
    let beside = beside.filter(|(other, _)| other.parent() == home).filter_map(|(other, node)| {
        let is_own = name.starts_with(&*other.file_name()?.to_string_lossy())
            && tree.changed.contains(other);
        Some((is_own, tree.changed.contains(other), node.member?, other))
    });
    let (is_changed, own_layer, model) = match beside.max() {
        Some((_, is_changed, (layer, _), model)) => (is_changed, layer, Some(model)),
        None => (false, 0, None),
    };
    // A folder with only links to the binary has no changed file. Any layer that is rewritten will do.
    let highest_edited = all.iter().rposition(|edits| !edits.replaced.is_empty()).unwrap_or(0);
    let layer = if is_changed { own_layer } else { highest_edited };
    // No whiteout or opaque folder of a higher layer may hide it.
    let hides = |member: &Member| {
        let hidden = member.place.file_name().and_then(|name| name.to_str()?.strip_prefix(".wh."));
        hidden.is_some_and(|hidden| {
            place.starts_with(member.place.with_file_name(if hidden == ".wh..opq" {
                ""
            } else {
                hidden
            }))
        })
    };
    let layer =
        layer.max(image.layers.iter().rposition(|members| members.iter().any(hides)).unwrap_or(0));
    let path = image.root().join(place);
    let file = path.metadata().in_file(&path)?;
    let owner = model.and_then(|model| image.attributes(model)).cloned().unwrap_or_default();
    let mode = sys::mode_and_owner(&file)[0] & 0o777;
    all[layer].added.push(NewMember {
        name: place.to_owned(),
        attributes: Attributes { mode, records: Vec::new(), ..owner },
        file: file.is_file().then_some(path),
        linked_to: None,
    });
    Ok(())
}
