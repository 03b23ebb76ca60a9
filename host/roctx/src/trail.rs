//! What a search tried.

use std::fmt;

/// How much an [`Entry`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// A step, or something that is not there.
    Log,
    /// Something that is there and does not work.
    Warning,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Log => "log",
            Self::Warning => "warning",
        })
    }
}

/// One step of a search. It displays as one line: `[level] message; hint: …`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// How much it matters.
    pub level: Level,
    /// What happened.
    pub message: String,
    /// What to do about it. Every miss has one.
    pub hint: Option<String>,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.level, self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, "; hint: {hint}")?;
        }
        Ok(())
    }
}

/// The steps of one search, oldest first. It displays the newest 24.
#[derive(Clone, Debug, Default)]
pub struct Trail(Vec<Entry>);

impl Trail {
    /// Every step.
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// The newest `limit` steps, a line each.
    pub fn render(&self, limit: usize) -> String {
        let newest = &self.0[self.0.len().saturating_sub(limit)..];
        newest.iter().map(|entry| format!("{entry}\n")).collect()
    }

    pub(super) fn log(&mut self, message: String) {
        self.0.push(Entry { level: Level::Log, message, hint: None });
    }

    pub(super) fn miss(&mut self, message: String, hint: &str) {
        self.0.push(Entry { level: Level::Log, message, hint: Some(hint.into()) });
    }

    pub(super) fn warn(&mut self, message: String, hint: &str) {
        self.0.push(Entry { level: Level::Warning, message, hint: Some(hint.into()) });
    }
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(24))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_the_newest_entries_in_order() {
        let mut trail = Trail::default();
        assert_eq!(trail.to_string(), "");
        (0..99).for_each(|step| trail.log(format!("step {step}")));
        trail.warn("broken".into(), "mend it");
        let logs: String = (88..99).map(|step| format!("[log] step {step}\n")).collect();
        assert_eq!(trail.render(12), logs + "[warning] broken; hint: mend it\n");
        assert_eq!(trail.to_string(), trail.render(24));
        assert_eq!(trail.render(1000).lines().count(), 100);
    }
}
