//! The text that stands for a stack of ranges.

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::sync::Arc;

/// The markers and the contexts from the bottom of a stack to its top, each joined by slashes.
///
/// Every PyTorch operator makes one, so it takes one allocation, which its copies and roctx share.
#[derive(Clone, Debug, Default)]
pub(super) struct Label {
    /// `markers:contexts|backend` and a NUL, unless the stack is empty.
    text: Option<Arc<str>>,
    markers_end: usize,
    contexts_end: usize,
}

impl Label {
    /// The stack that has these [`Label::markers`] and [`Label::contexts`].
    pub fn of(markers: &str, contexts: &str) -> Self {
        Self::default().with_escaped(markers, &[contexts], "", &mut String::new())
    }

    fn whole(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn markers(&self) -> &str {
        &self.whole()[..self.markers_end]
    }

    pub fn contexts(&self) -> &str {
        self.whole().get(self.markers_end + 1..self.contexts_end).unwrap_or_default()
    }

    /// The same stack, with one more frame. Its context comes in parts, and `scratch` is for reuse.
    pub fn with(
        &self,
        marker: &str,
        context: &[&str],
        backend: &str,
        scratch: &mut String,
    ) -> Self {
        if marker.bytes().any(|byte| matches!(byte, b'%' | b'/')) {
            let marker = marker.replace('%', "%25").replace('/', "%2F");
            self.with_escaped(&marker, context, backend, scratch)
        } else {
            self.with_escaped(marker, context, backend, scratch)
        }
    }

    fn with_escaped(
        &self,
        marker: &str,
        context: &[&str],
        backend: &str,
        text: &mut String,
    ) -> Self {
        let slash = if self.text.is_none() { "" } else { "/" };
        text.clear();
        text.extend([self.markers(), slash, marker]);
        let markers_end = text.len();
        text.extend([":", self.contexts(), slash]);
        text.extend(context.iter().copied());
        let contexts_end = text.len();
        text.extend([if backend.is_empty() { "" } else { "|" }, backend, "\0"]);
        Self { text: Some(text.as_str().into()), markers_end, contexts_end }
    }

    fn frames(&self) -> impl Iterator<Item = (&str, &str)> {
        // A marker may be empty, and a context never is.
        self.markers()
            .split('/')
            .zip(self.contexts().split('/'))
            .filter(|(_, context)| !context.is_empty())
    }

    /// The same stack, and then the frames of `other` from where the two part.
    pub fn joined_with(&self, other: &Self, scratch: &mut String) -> Self {
        let shared =
            self.frames().zip(other.frames()).take_while(|(ours, theirs)| ours == theirs).count();
        other.frames().skip(shared).fold(self.clone(), |joined, (marker, context)| {
            joined.with_escaped(marker, &[context], "", scratch)
        })
    }

    /// `markers:contexts|backend`
    pub fn text(&self) -> String {
        self.whole().strip_suffix('\0').unwrap_or_default().replace('\0', "%00")
    }

    /// The same, for roctx.
    pub fn c_text(&self) -> Cow<'_, CStr> {
        CStr::from_bytes_with_nul(self.whole().as_bytes())
            .map_or_else(|_| CString::new(self.text()).unwrap_or_default().into(), Cow::Borrowed)
    }
}
