//! A list of targets, and which code it means.

use std::fmt;

use clap::{Arg, ArgAction, ArgMatches, Command};
use kpack_base::{Error, ErrorKind, Result};

use super::id::{NATIVE, TargetId, TargetKind, is_spelled_as_target};
use crate::note::comma_separated;

/// What `rocm_agent_enumerator` calls the CPU.
const CPU: &str = "gfx000";

/// How much a [`Selection`] takes in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Only code with exactly these labels.
    Exactly,
    /// Also each feature variant of a bare processor.
    WithVariants,
    /// All that these GPUs could load: variants, generic targets and their families' databases.
    /// A family means its GPUs.
    #[default]
    Loadable,
}

/// Some targets and a [`Reach`]. With no targets, it selects everything.
///
/// ```
/// use kpack_host::ops::{Reach, Selection};
///
/// let selection = Selection::parse(&["gfx90a, gfx1100"], Reach::Loadable)?;
/// assert!(selection.includes(&"gfx11-generic".parse()?));
/// assert!(!selection.includes(&"gfx1101".parse()?));
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    targets: Vec<TargetId>,
    reach: Reach,
    is_native: bool,
    is_all: bool,
}

impl Selection {
    /// Each target is kept once, in order.
    pub fn new(targets: impl IntoIterator<Item = TargetId>, reach: Reach) -> Self {
        let mut selection = Self { targets: Vec::new(), reach, ..Self::default() };
        for target in targets {
            if !selection.targets.contains(&target) {
                selection.targets.push(target);
            }
        }
        selection
    }

    /// Reads lists of targets and cards that are separated by commas, semicolons or lines. Targets
    /// may also be separated by spaces. The word `native` stands for the GPUs of this machine,
    /// and `all` for every GPU.
    pub fn parse(lists: &[impl AsRef<str>], reach: Reach) -> Result<Self> {
        let items = lists.iter().flat_map(|list| list.as_ref().split([',', ';', '\n', '\r']));
        let mut targets = Vec::new();
        let (mut is_native, mut is_all) = (false, false);
        for item in items {
            let words = Vec::from_iter(item.split_whitespace());
            // The words of a card's name stay together.
            for name in words.chunk_by(|a, b| !is_spelled_as_target(a) && !is_spelled_as_target(b))
            {
                match &*name.join(" ") {
                    word if word.eq_ignore_ascii_case(NATIVE) => {
                        is_native = true;
                        targets.extend(TargetId::native()?);
                    }
                    word if word.eq_ignore_ascii_case("all") => is_all = true,
                    CPU => {}
                    name => targets.push(TargetId::of_card_or_target(name)?),
                }
            }
        }
        if is_all {
            return Ok(Self { is_all, reach, ..Self::default() });
        } else if targets.is_empty() && !lists.is_empty() {
            return Err(Error::new(ErrorKind::InvalidArgument, "the list of targets is empty"));
        }
        Ok(Self { is_native, ..Self::new(targets, reach) })
    }

    /// Whether it stands for the GPUs of this machine.
    pub fn is_native(&self) -> bool {
        self.is_native
    }

    /// Whether every GPU was asked for by name. It then has no targets.
    pub fn is_all(&self) -> bool {
        self.is_all
    }

    /// The targets that were named.
    pub fn targets(&self) -> &[TargetId] {
        &self.targets
    }

    /// The same with each known GPU in place of a target of one of these kinds.
    pub fn expanded(&self, kinds: &[TargetKind]) -> Self {
        let expand = |target: &TargetId| match target.known_gpus() {
            gpus if kinds.contains(&target.kind()) && !gpus.is_empty() => gpus,
            _ => vec![target.clone()],
        };
        Self::new(self.targets.iter().flat_map(expand), self.reach)
    }

    /// Whether it selects the database files for this target.
    pub fn includes_database(&self, label: &TargetId) -> bool {
        self.includes(label) || self.targets.iter().any(|gpu| label.serves_as_database(gpu))
    }

    /// Whether it selects code for this target.
    pub fn includes(&self, code: &TargetId) -> bool {
        self.targets.is_empty()
            || self.targets.iter().any(|named| match self.reach {
                Reach::Exactly => named == code,
                Reach::WithVariants => named == code || named.as_str() == code.processor(),
                Reach::Loadable => code.serves(named),
            })
    }

    /// Parses one value of a flag.
    pub fn parser(reach: Reach) -> impl Fn(&str) -> Result<Self> + Clone {
        move |list| Self::parse(&[list], reach)
    }

    /// Makes `--target` choose the code to look at.
    pub fn filter_flag(flag: Arg) -> Arg {
        let help = "Only this target. A bare processor means each of its feature variants";
        flag.value_name("T").value_parser(Self::parser(Reach::WithVariants)).help(help)
    }

    /// The same for a label from a file.
    pub fn includes_label(&self, label: &str) -> bool {
        self.targets.is_empty() || self.includes(&TargetId::of_label(label))
    }
}

/// Options flatten a selection as `--target`, because clap gathers repeated flags only in a `Vec`.
/// They change its help or its reach with `mut_arg("targets", ...)`.
impl clap::Args for Selection {
    fn augment_args(command: Command) -> Command {
        let flag = Arg::new("targets").long("target").visible_alias("targets").value_name("T,...");
        let help = "Keep only what these GPUs could load: targets, cards such as \"RX 7900 XTX\", or `native` for this machine's";
        command.arg(
            flag.action(ArgAction::Append).value_parser(Self::parser(Reach::Loadable)).help(help),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Selection {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let lists = matches.get_many::<Self>("targets").unwrap_or_default();
        if let Some(all) = lists.clone().find(|list| list.is_all) {
            return Ok(all.clone());
        }
        let reach = lists.clone().next().map(|list| list.reach).unwrap_or_default();
        let is_native = lists.clone().any(|list| list.is_native);
        Ok(Self { is_native, ..Self::new(lists.flat_map(|list| list.targets.clone()), reach) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|selection| *self = selection)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&comma_separated(&self.targets))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reach_takes_in_more() {
        let labels = ["gfx906", "gfx906:xnack-", "gfx9-generic", "gfx9", "gfx908"];
        for (reach, count) in [(Reach::Exactly, 1), (Reach::WithVariants, 2), (Reach::Loadable, 4)]
        {
            let selection = Selection::parse(&["GFX906; gfx906"], reach).unwrap();
            assert_eq!(selection.targets().len(), 1);
            assert_eq!(
                Vec::from_iter(labels.into_iter().filter(|label| selection.includes_label(label))),
                labels[..count]
            );
        }
    }

    #[test]
    fn no_list_selects_all_but_an_empty_one_is_a_mistake() {
        assert!(Selection::default().includes_label("anything at all"));
        assert!(Selection::parse(&[" , "], Reach::Loadable).is_err());
    }
}
