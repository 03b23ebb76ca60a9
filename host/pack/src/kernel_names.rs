//! Kernels' names as their source spells them.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Deep enough for the templates of rocPRIM and Composable Kernel, and safe on a thread's stack.
const DEPTH_LIMIT: u32 = 192;
/// A short name can stand for an enormous one, by referring to itself.
const LENGTH_LIMIT: usize = 1 << 16;

/// Takes text until it has had enough, and then fails, which stops the demangler.
struct Collector {
    text: String,
    /// Whether it has had enough at the first list of template arguments or parameters.
    wants_only_template: bool,
    is_done: bool,
}

impl std::fmt::Write for Collector {
    fn write_str(&mut self, part: &str) -> std::fmt::Result {
        let end = part.find('<').filter(|_| self.wants_only_template);
        self.is_done |= end.is_some();
        self.text.push_str(&part[..end.unwrap_or(part.len())]);
        if self.is_done || self.text.len() > LENGTH_LIMIT { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn demangle(name: &str, wants_only_template: bool) -> Option<String> {
    let name = Some(name).filter(|name| name.starts_with("_Z"))?;
    let symbol =
        Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(DEPTH_LIMIT))
            .ok()?;
    let options = DemangleOptions::new().no_return_type().recursion_limit(DEPTH_LIMIT);
    let options = if wants_only_template { options.no_params() } else { options };
    let mut collector = Collector { text: String::new(), wants_only_template, is_done: false };
    let ended = symbol.structured_demangle(&mut collector, &options);
    if collector.is_done {
        return Some(collector.text + "<…>");
    }
    ended.ok().map(|()| collector.text)
}

/// The whole name, or the symbol itself if it is not a mangled one.
pub(crate) fn demangled(name: &str) -> String {
    demangle(name, false).unwrap_or_else(|| name.to_owned())
}

/// What all instances of one template share, such as `rocprim::sort<…>`.
pub(crate) fn template_of(name: &str) -> String {
    demangle(name, true).unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_of_a_template_share_a_name() {
        assert_eq!(demangled("_ZN2ns4fillIfEEvPT_"), "ns::fill<float>(float*)");
        for name in ["_ZN2ns4fillIfEEvPT_", "_ZN2ns4fillIdEEvPT_"] {
            assert_eq!(template_of(name), "ns::fill<…>");
        }
        assert_eq!(template_of("_Z5saxpyfPf"), "saxpy");
        for plain in ["i", "saxpy", "_Znot"] {
            assert_eq!(template_of(plain), plain);
        }
    }
}
