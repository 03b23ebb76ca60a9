//! The text that stands for a stack of ranges.

use std::borrow::Cow;
use std::ffi::{CStr, CString};

/// The markers and the contexts from the bottom of a stack to its top, each joined by slashes.
#[derive(Clone, Debug, Default)]
pub(super) struct Label {
    /// `markers:contexts|backend` and a NUL, unless the stack is empty.
    text: String,
    markers_end: usize,
    contexts_end: usize,
}

impl Label {
    /// The stack that has these [`Label::markers`] and [`Label::contexts`].
    pub fn of(markers: &str, contexts: &str) -> Self {
        let buffer = String::with_capacity(markers.len() + contexts.len() + ":\0".len());
        Self::default().with_escaped(markers, |text| text.push_str(contexts), "", buffer)
    }

    pub fn markers(&self) -> &str {
        &self.text[..self.markers_end]
    }

    pub fn contexts(&self) -> &str {
        self.text.get(self.markers_end + 1..self.contexts_end).unwrap_or_default()
    }

    /// The same stack, with one more frame, whose context is what `write_context` appends.
    ///
    /// Every PyTorch operator makes a label, so it reuses the `buffer` of one that has ended.
    pub fn with(
        &self,
        marker: &str,
        write_context: impl FnOnce(&mut String),
        backend: &str,
        buffer: String,
    ) -> Self {
        let is_special = marker.bytes().any(|byte| matches!(byte, b'%' | b'/'));
        let escaped = is_special.then(|| marker.replace('%', "%25").replace('/', "%2F"));
        self.with_escaped(escaped.as_deref().unwrap_or(marker), write_context, backend, buffer)
    }

    pub fn into_buffer(self) -> String {
        self.text
    }

    fn with_escaped(
        &self,
        marker: &str,
        write_context: impl FnOnce(&mut String),
        backend: &str,
        mut text: String,
    ) -> Self {
        let continue_from = |outer: &str, text: &mut String| {
            if !self.text.is_empty() {
                text.push_str(outer);
                text.push('/');
            }
        };
        text.clear();
        continue_from(self.markers(), &mut text);
        text.push_str(marker);
        let markers_end = text.len();
        text.push(':');
        continue_from(self.contexts(), &mut text);
        write_context(&mut text);
        let contexts_end = text.len();
        if !backend.is_empty() {
            text.push('|');
            text.push_str(backend);
        }
        text.push('\0');
        Self { text, markers_end, contexts_end }
    }

    fn frames(&self) -> impl Iterator<Item = (&str, &str)> {
        // A marker may be empty, and a context never is.
        self.markers()
            .split('/')
            .zip(self.contexts().split('/'))
            .filter(|(_, context)| !context.is_empty())
    }

    /// The same stack, and then the frames of `other` from where the two part.
    pub fn joined_with(&self, other: &Self) -> Self {
        let shared =
            self.frames().zip(other.frames()).take_while(|(ours, theirs)| ours == theirs).count();
        other.frames().skip(shared).fold(self.clone(), |joined, (marker, context)| {
            let buffer = String::with_capacity(self.text.len() + other.text.len());
            joined.with_escaped(marker, |text| text.push_str(context), "", buffer)
        })
    }

    /// `markers:contexts|backend`
    pub fn text(&self) -> String {
        self.text.strip_suffix('\0').unwrap_or_default().replace('\0', "%00")
    }

    /// The same, for roctx.
    pub fn c_text(&self) -> Cow<'_, CStr> {
        CStr::from_bytes_with_nul(self.text.as_bytes())
            .map_or_else(|_| CString::new(self.text()).unwrap_or_default().into(), Cow::Borrowed)
    }
}
