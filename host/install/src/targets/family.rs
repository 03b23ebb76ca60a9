//! Generations of GPUs, which databases, wheels and packagers name in place of their members.

/// All GPUs with a major version, and perhaps also a minor one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Family<'a> {
    /// `11` in `gfx1151`.
    major: &'a str,
    /// `5` in `gfx1151`.
    minor: Option<&'a str>,
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl<'a> Family<'a> {
    /// The narrowest family of one GPU model. `None` for anything else.
    pub fn of_gpu(processor: &'a str) -> Option<Self> {
        let model = processor.strip_suffix("-strict").unwrap_or(processor).strip_prefix("gfx")?;
        if model.len() < 3 || !is_number(model) {
            return None;
        }
        let (major, rest) = model.split_at(model.len() - 2);
        Some(Self { major, minor: Some(&rest[..1]) })
    }

    /// Reads `gfx11`, `gfx11xx`, `gfx11_5` or `gfx115x`. A packager's `gfx94x-dcgpu` is `gfx94x`.
    pub fn named(name: &'a str) -> Option<Self> {
        let name = name.strip_prefix("gfx").filter(|name| name.is_ascii())?;
        let name = name.find("x-").map_or(name, |end| &name[..=end]);
        let (major, minor) = if let Some(major) = name.strip_suffix("xx") {
            (major, None)
        } else if let Some(digits) = name.strip_suffix('x') {
            let (major, minor) = digits.split_at(digits.len().checked_sub(1)?);
            (major, Some(minor))
        } else {
            name.split_once('_').map_or((name, None), |(major, minor)| (major, Some(minor)))
        };
        (is_number(major) && major.len() <= 2 && minor.is_none_or(is_number))
            .then_some(Self { major, minor })
    }

    /// Whether some GPU could be in both.
    pub fn overlaps(self, other: Self) -> bool {
        self.major == other.major
            && (self.minor.is_none() || other.minor.is_none() || self.minor == other.minor)
    }
}
