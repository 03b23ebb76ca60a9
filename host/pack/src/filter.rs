//! Choosing among the code objects of an install.

use std::collections::BTreeSet;

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::code_object::CodeObject;
use kpack_install::Install;
use kpack_install::note::{Notes, comma_separated};
use kpack_install::objects::Object;
use kpack_install::targets::Selection;
use wildmatch::WildMatch;

use crate::kernel_names::{demangled, template_of};

/// Which of a path's code objects are meant. The default means all.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", Selection::filter_flag))]
#[non_exhaustive]
pub struct Filter {
    /// Only this key, such as lib/libfoo.so#0.
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// Only these targets.
    #[command(flatten)]
    pub targets: Selection,
}

impl Filter {
    /// Visits the objects that pass. That none does is an error, which says what there is.
    pub(crate) fn visit(
        &self,
        install: &Install,
        mut visit: impl FnMut(Object<'_>) -> Result<()>,
    ) -> Result<Notes> {
        let mut any_passed = false;
        let mut other_targets = BTreeSet::new();
        let notes = install.objects(&mut |object| {
            if self.key.as_ref().is_some_and(|key| key != object.key) {
                return Ok(());
            }
            if !self.targets.includes_label(object.target) {
                other_targets.insert(object.target.to_owned());
                return Ok(());
            }
            any_passed = true;
            visit(object)
        })?;
        let cause = match &self.key {
            _ if any_passed => return Ok(notes),
            _ if !other_targets.is_empty() => {
                let others = comma_separated(other_targets);
                format!("there is no code for {}, only for {others}", self.targets)
            }
            Some(key) => format!("there is no key {key}; `kpack list` shows the keys"),
            None => "there are no code objects".to_owned(),
        };
        let reasons: String = notes.iter().map(|note| format!("\n  {note}")).collect();
        let error = Error::new(ErrorKind::KernelNotFound, cause + &reasons);
        Err(error.in_file(install.name_of(&install.path)))
    }
}

/// Which kernels are meant. With no pattern, all are.
#[derive(Clone)]
pub(crate) struct Pattern(Option<WildMatch>);

impl Pattern {
    pub fn new(glob: Option<&str>) -> Self {
        Self(glob.map(WildMatch::new))
    }

    /// The name may match as it is, as the source spells it, or as `size` shortens it.
    pub fn matches(&self, name: &str) -> bool {
        let forms = [str::to_owned, demangled, template_of];
        self.0.as_ref().is_none_or(|glob| forms.iter().any(|form| glob.matches(&form(name))))
    }

    /// Whether an object has a kernel that matches. Without a pattern it is not read.
    pub fn is_in(&self, object: &mut Object<'_>) -> Result<bool> {
        if self.0.is_none() {
            return Ok(true);
        }
        let bytes = (object.read)()?;
        let metadata = CodeObject::parse(&bytes).and_then(|code| code.metadata());
        Ok(metadata
            .is_ok_and(|metadata| metadata.kernels().any(|kernel| self.matches(kernel.name))))
    }

    /// A pattern that no kernel matches is an error.
    pub fn check_matched(&self, any_matched: bool, install: &Install) -> Result<()> {
        let Some(glob) = self.0.as_ref().filter(|_| !any_matched) else { return Ok(()) };
        let cause = format!("no kernel's whole name matches {glob}; put * around a part of one");
        Err(Error::new(ErrorKind::KernelNotFound, cause).in_file(install.name_of(&install.path)))
    }
}
