//! One database file, from the form that it has to another.

use std::ops::Range;
use std::sync::Arc;

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_binary::bundle::{self, NewBundle};
use kpack_core::archive::Scheme;
use kpack_install::{Found, Kind, target_of_code_object};
use kpack_load::packed_file::PackedFile;

use crate::stripping::{Stripped, Stripper, has_debug_sections};
use crate::writer::{Encoder, WriteOptions, packed_file};

/// The place of a code object in its file, and its target.
type Code = (Range<usize>, String);

/// The form that files are to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// The one that each has.
    Same,
    /// As their library shipped them.
    Plain,
    /// Packed in this way, if that makes them smaller.
    Packed(WriteOptions),
}

/// What is done to a file.
#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    pub form: Form,
    pub strips: bool,
}

/// A file's new bytes.
pub(crate) struct Converted {
    pub bytes: Vec<u8>,
    pub is_packed: bool,
    pub stripped: Stripped,
}

/// A file as its library reads it, with a compressed bundle in its plain form.
struct Contents {
    bytes: Arc<Vec<u8>>,
    /// The same, to be parsed.
    input: Arc<Input>,
    bundle_version: Option<u16>,
}

impl Conversion {
    /// Whether it may change a file. This reads no more than a table of contents.
    pub fn concerns(&self, file: &Found) -> bool {
        let Ok(packed) = file.packed_file() else { return self.form == Form::Plain };
        let has_code = match &packed {
            Some(packed) => packed.code().next().is_some(),
            None => matches!(file.kind, Kind::Bundle | Kind::CodeObject),
        };
        (self.strips && has_code)
            || match (&self.form, packed) {
                (Form::Plain, Some(_)) | (Form::Packed(_), None) => true,
                (Form::Packed(options), Some(packed)) => is_denser(options, &packed),
                _ => false,
            }
    }

    /// `None` if the file stays as it is.
    pub fn apply(&self, file: &Found, encoder: &mut Encoder) -> Result<Option<Converted>> {
        let packed = file.packed_file()?;
        let Some(mut contents) = Contents::read(file)? else { return Ok(None) };
        let stripper = Stripper::new(self.strips);
        if self.strips {
            contents = contents.strip(&stripper)?;
        }
        let stripped = stripper.total().unwrap_or_default();
        let own = packed.as_ref().map(|packed| WriteOptions::of(packed.archive.index().scheme()));
        let options = match (&self.form, &packed) {
            (Form::Plain, _) => None,
            (Form::Packed(options), None) => Some(options),
            (Form::Packed(options), Some(packed)) if is_denser(options, packed) => Some(options),
            _ => own.as_ref(),
        };
        if options == own.as_ref() && stripped.objects == 0 {
            return Ok(None);
        }
        if let Some((options, code)) = options.zip(contents.code()?) {
            let version = contents.bundle_version;
            let bytes = packed_file::encode(encoder, &contents.bytes, &code, version, options)?;
            if (bytes.len() as u64) < file.len {
                return Ok(Some(Converted { bytes, is_packed: true, stripped }));
            }
        }
        let unpacks = self.form == Form::Plain && packed.is_some();
        if !unpacks && (packed.is_some() || stripped.objects == 0) {
            return Ok(None);
        }
        let bytes = contents.into_plain()?;
        let is_wanted = unpacks || (bytes.len() as u64) < file.len;
        Ok(is_wanted.then_some(Converted { bytes, is_packed: false, stripped }))
    }
}

fn is_denser(options: &WriteOptions, packed: &PackedFile) -> bool {
    options.scheme == Scheme::Dense && packed.archive.index().scheme() != Scheme::Dense
}

impl Contents {
    /// `None` for several bundles in one file, which no library reads as a whole.
    fn read(file: &Found) -> Result<Option<Self>> {
        if file.kind == Kind::Bundle && file.bundles()?.len() != 1 {
            return Ok(None);
        }
        let (bytes, version) = file.decode()?;
        Ok(Some(Self::new(&Input::open(&file.path())?, bytes, version)))
    }

    fn new(file: &Input, bytes: Vec<u8>, bundle_version: Option<u16>) -> Self {
        let bytes = Arc::new(bytes);
        Self { input: Arc::new(file.with_contents(bytes.clone())), bytes, bundle_version }
    }

    fn is_bundle(&self) -> bool {
        kpack_core::bundle::Bundle::has_magic(&self.bytes)
    }

    /// The place and target of each code object, in order. `None` if a packed file could not tell
    /// of them all.
    fn code(&self) -> Result<Option<Vec<Code>>> {
        if self.bytes.starts_with(b"\x7fELF") {
            let target = target_of_code_object(&self.bytes);
            return Ok(target.map(|target| vec![(0..self.bytes.len(), target)]));
        }
        let mut code = Vec::new();
        for bundle in self.bundles()? {
            for (target, payload) in bundle.code() {
                let Some(range) = bundle.file_range(payload) else { return Ok(None) };
                code.push((range.start as usize..range.end as usize, target.to_owned()));
            }
        }
        code.sort_by_key(|(range, _)| range.start);
        Ok(code.windows(2).all(|pair| pair[0].0.end <= pair[1].0.start).then_some(code))
    }

    fn bundles(&self) -> Result<Vec<bundle::Bundle>> {
        bundle::read_all(&self.input, 0..if self.is_bundle() { self.input.len() } else { 0 })
    }

    fn strip(self, stripper: &Stripper) -> Result<Self> {
        let code = self.code()?.unwrap_or_default();
        if !code.iter().any(|(range, _)| has_debug_sections(&self.bytes[range.clone()])) {
            return Ok(self);
        }
        let stripped = match self.is_bundle() {
            true => Some(self.rebundle(None, Some(&|object| stripper.strip(object)))?),
            false => stripper.strip(&self.bytes),
        };
        Ok(match stripped {
            Some(bytes) => Self::new(&self.input, bytes, self.bundle_version),
            None => self,
        })
    }

    fn rebundle(&self, version: Option<u16>, strip: Option<bundle::Strip<'_>>) -> Result<Vec<u8>> {
        let old = self.bundles()?;
        let renew =
            |old| NewBundle::of_stripped_entries(&self.input, old, |_| true, version, strip);
        let new = old.iter().map(renew).collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::new();
        let rewrite = kpack_binary::plan_rebundle(&self.input, &old, &new, false)?;
        rewrite.write_to(&self.input, &mut bytes).map(|()| bytes)
    }

    /// What was a compressed bundle becomes one again.
    fn into_plain(self) -> Result<Vec<u8>> {
        if self.bundle_version.is_some() {
            return self.rebundle(self.bundle_version, None);
        }
        drop(self.input);
        Ok(Arc::unwrap_or_clone(self.bytes))
    }
}
