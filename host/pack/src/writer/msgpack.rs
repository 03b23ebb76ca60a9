//! Writing MessagePack as AMD's tools do: every number in its shortest form.

use rmp::encode::{self, ByteBuf};

/// A document under construction. Lengths are bounded by the format's limits, far below 2^32.
#[derive(Default)]
pub(crate) struct Document(ByteBuf);

impl Document {
    pub fn map(&mut self, len: usize) -> &mut Self {
        let Ok(_) = encode::write_map_len(&mut self.0, len as u32);
        self
    }

    pub fn array(&mut self, len: usize) -> &mut Self {
        let Ok(_) = encode::write_array_len(&mut self.0, len as u32);
        self
    }

    pub fn str(&mut self, text: &str) -> &mut Self {
        let Ok(_) = encode::write_str(&mut self.0, text);
        self
    }

    pub fn uint(&mut self, value: u64) -> &mut Self {
        let Ok(_) = encode::write_uint(&mut self.0, value);
        self
    }

    pub fn strings(&mut self, texts: &[impl AsRef<str>]) -> &mut Self {
        texts.iter().fold(self.array(texts.len()), |document, text| document.str(text.as_ref()))
    }

    /// Appends a value that is encoded already.
    pub fn raw(&mut self, value: &[u8]) -> &mut Self {
        self.0.as_mut_vec().extend_from_slice(value);
        self
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0).into_vec()
    }
}

/// A MessagePack map of texts, such as an entry's metadata.
pub fn text_map(fields: &[(&str, &str)]) -> Vec<u8> {
    let mut map = Document::default();
    map.map(fields.len());
    for (name, text) in fields {
        map.str(name).str(text);
    }
    map.finish()
}
