//! The text that stands for a stack of ranges.

use std::fmt::{self, Write};

/// The markers and the contexts from the bottom of a stack to its top, each joined by slashes.
#[derive(Clone, Debug, Default)]
pub(super) struct Label {
    pub markers: String,
    pub contexts: String,
}

/// Room for a usual context, so that writing it does not allocate again.
const CONTEXT_BYTES: usize = 40;

fn continued(outer: &str, is_bottom: bool, more: usize) -> String {
    let mut text = String::with_capacity(outer.len() + 1 + more);
    if !is_bottom {
        text.push_str(outer);
        text.push('/');
    }
    text
}

impl Label {
    /// The same stack, with one more frame.
    pub fn with(&self, marker: &str, context: fmt::Arguments<'_>) -> Self {
        // A marker may be empty, and a context never is.
        let is_bottom = self.contexts.is_empty();
        let mut markers = continued(&self.markers, is_bottom, marker.len());
        if marker.contains(['%', '/']) {
            markers.push_str(&marker.replace('%', "%25").replace('/', "%2F"));
        } else {
            markers.push_str(marker);
        }
        let mut contexts = continued(&self.contexts, is_bottom, CONTEXT_BYTES);
        let _ = contexts.write_fmt(context);
        Self { markers, contexts }
    }

    fn frames(&self) -> impl Iterator<Item = (&str, &str)> {
        self.markers
            .split('/')
            .zip(self.contexts.split('/'))
            .filter(|(_, context)| !context.is_empty())
    }

    /// The same stack, and then the frames of `other` from where the two part.
    pub fn joined_with(&self, other: &Self) -> Self {
        let shared =
            self.frames().zip(other.frames()).take_while(|(ours, theirs)| ours == theirs).count();
        let mut joined = self.clone();
        for (marker, context) in other.frames().skip(shared) {
            let slash = if joined.contexts.is_empty() { "" } else { "/" };
            joined.markers.extend([slash, marker]);
            joined.contexts.extend([slash, context]);
        }
        joined
    }

    /// `markers:contexts|backend`
    pub fn text(&self, backend: &str) -> String {
        let bar = if backend.is_empty() { "" } else { "|" };
        let text = [&self.markers, ":", &self.contexts, bar, backend].concat();
        if text.contains('\0') { text.replace('\0', "%00") } else { text }
    }
}
