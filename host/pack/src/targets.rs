//! Targets as people type them, and choosing code by them.

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::target::Target;

const FEATURES: [&str; 2] = ["sramecc", "xnack"];

/// Spells a target as bundles and archives do.
///
/// Letter case, the triple and the order of features do not matter, and `-xnack+` is `:xnack+`.
///
/// ```
/// let target = kpack_host::normalize_target("amdgcn-amd-amdhsa--GFX90A-xnack-:sramecc+")?;
/// assert_eq!(target, "gfx90a:sramecc+:xnack-");
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn normalize_target(typed: &str) -> Result<String> {
    let mut text = typed.trim().to_ascii_lowercase();
    if let Some((_, id)) = text.rsplit_once("amdhsa--") {
        text = id.to_owned();
    }
    for feature in FEATURES {
        text = text.replace(&format!("-{feature}"), &format!(":{feature}"));
    }
    let mut parts = text.split(':');
    let processor = parts.next().unwrap_or_default();
    let mut features: Vec<_> = parts.collect();
    features.sort_unstable();
    features.dedup();
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let names: Option<Vec<_>> = features
        .iter()
        .map(|it| it.strip_suffix(['+', '-']).filter(|name| is_name(name)))
        .collect();
    if !is_name(processor) || names.is_none_or(|names| names.windows(2).any(|two| two[0] == two[1]))
    {
        let cause = format!("{typed:?} is not a target; write it like gfx1100 or gfx90a:xnack-");
        return Err(Error::new(ErrorKind::InvalidArgument, cause));
    }
    let id = std::iter::once(processor).chain(features).collect::<Vec<_>>().join(":");
    Target::parse(&id)?;
    Ok(id)
}

/// Normalizes targets that are separated by commas, semicolons or spaces.
pub fn parse_list(lists: &[impl AsRef<str>]) -> Result<Vec<String>> {
    let is_separator = |c: char| c == ',' || c == ';' || c.is_whitespace();
    let mut targets = Vec::new();
    for typed in lists.iter().flat_map(|list| list.as_ref().split(is_separator)) {
        if !typed.is_empty() {
            let target = normalize_target(typed)?;
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
    }
    if targets.is_empty() && !lists.is_empty() {
        return Err(Error::new(ErrorKind::InvalidArgument, "the list of targets is empty"));
    }
    Ok(targets)
}

/// Whether some GPU that fits `wanted` could load code for `target`: it is that processor's, its
/// family's or its generic target's, and no feature contradicts. So `gfx90a` wants both xnack variants.
pub fn serves(target: &str, wanted: &str) -> bool {
    let (Ok(code), Ok(gpu)) = (Target::parse(target), Target::parse(wanted)) else { return false };
    let covers = |gpu: Target<'_>| gpu.processor() == code.processor();
    let in_family = Family::of(gpu.processor()).is_some_and(|it| it.is_named(code.processor()));
    let name = |feature: &str| feature.trim_end_matches(['+', '-']).to_owned();
    let contradicts = |own: &str| gpu.features().any(|set| set != own && name(set) == name(own));
    (covers(gpu) || in_family || gpu.generic().is_some_and(covers))
        && !code.features().any(contradicts)
}

/// Whether `present` has code for a GPU. A family's database suits any name of the right shape, so
/// it counts only where there is nothing else.
pub fn has_code_for<'a>(present: impl Iterator<Item = &'a String> + Clone, gpu: &str) -> bool {
    let is_code = |it: &&String| Family::of(base(it)).is_some() || it.ends_with("-generic");
    let only_families = !present.clone().any(|it| is_code(&it));
    present.filter(|it| only_families || is_code(it) || *it == gpu).any(|it| serves(it, gpu))
}

/// Whether a list of wanted targets keeps this one. An empty list keeps all.
pub fn is_kept(target: &str, wanted: &[String]) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| serves(target, wanted))
}

/// A target without its features, in either spelling. `-strict` and `-generic` stay.
pub fn base(target: &str) -> &str {
    let ends = [":", "-xnack", "-sramecc"].into_iter().filter_map(|feature| target.find(feature));
    &target[..ends.min().unwrap_or(target.len())]
}

/// How file and folder names spell a target. Windows names cannot hold `:`, so there a target
/// with features shares its bare processor's archive.
pub fn in_file_name(target: &str, for_windows: bool) -> &str {
    if for_windows || cfg!(windows) { base(target) } else { target }
}

/// A processor's generation, which databases and wheels name in place of its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family<'a> {
    /// `11` in `gfx1151`.
    pub major: &'a str,
    /// `5` in `gfx1151`.
    pub minor: &'a str,
}

impl<'a> Family<'a> {
    /// `None` for anything but one GPU model.
    pub fn of(processor: &'a str) -> Option<Self> {
        let model = processor.strip_suffix("-strict").unwrap_or(processor).strip_prefix("gfx")?;
        let is_model = model.len() >= 3 && model.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (major, rest) = is_model.then(|| model.split_at(model.len() - 2))?;
        Some(Self { major, minor: &rest[..1] })
    }

    /// Whether `name` is `gfx11`, `gfx11xx`, `gfx11_5` or `gfx115x`, for `gfx1151`.
    pub fn is_named(self, name: &str) -> bool {
        let rest = name.strip_prefix("gfx").and_then(|name| name.strip_prefix(self.major));
        let minor = rest.and_then(|rest| rest.strip_prefix('_').or(rest.strip_suffix('x')));
        matches!(rest, Some("" | "xx")) || minor == Some(self.minor)
    }
}
