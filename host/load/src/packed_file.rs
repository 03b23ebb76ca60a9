//! A kernel database's file in packed form: an archive whose entries, end to end, are the file.

use kpack_base::input::{Input, check_object_size, reserve};
use kpack_base::{Error, InFile, Result};
use kpack_core::archive::Header;

use crate::Archive;

/// The target of a piece that is no code.
pub const DATA: &str = "data";
/// The group of a file that was no compressed bundle.
const PLAIN_GROUP: &str = "file";
/// The group of one that was, before that bundle's version.
const COMPRESSED_GROUP: &str = "compressed-bundle-v";

/// The group name that records the version of the compressed bundle that a file was, if any.
pub fn group_for(bundle_version: Option<u16>) -> String {
    bundle_version.map_or(PLAIN_GROUP.into(), |version| format!("{COMPRESSED_GROUP}{version}"))
}

/// One stretch of the file.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Where it starts, which in decimal is its key.
    pub offset: u64,
    /// The GPU whose code object it is, or [`DATA`].
    pub target: String,
    /// Its length.
    pub size: u64,
}

/// An open packed file.
#[derive(Debug)]
pub struct PackedFile {
    /// The archive that it is.
    pub archive: Archive,
    /// In the file's order, with no gap.
    pub pieces: Vec<Piece>,
    /// The length of the file once decoded.
    pub size: u64,
}

impl PackedFile {
    /// Reads and checks the table of contents.
    pub fn open(input: Input) -> Result<Self> {
        let path = input.path().to_owned();
        Self::from_input(input).in_file(path)
    }

    fn from_input(input: Input) -> Result<Self> {
        let damaged = || Error::malformed("it is a packed database file, and is damaged");
        let is_tagged = Header::is_of_packed_file(&input.read_start(Header::TAGGED_LEN as u64)?);
        let archive = Archive::from_input(input)?;
        if !is_tagged || !archive.index().header().has_checksum() {
            return Err(damaged());
        }
        let mut pieces = Vec::new();
        for entry in archive.index().entries() {
            let offset = entry.key.parse().ok().filter(|_| entry.checksum.is_some());
            let size = archive.object_size(entry.key, entry.target)?;
            check_object_size(size)?;
            pieces.push(Piece {
                offset: offset.ok_or_else(damaged)?,
                target: entry.target.into(),
                size,
            });
        }
        pieces.sort_unstable_by_key(|piece| piece.offset);
        let follow = |end: u64, piece: &Piece| (piece.offset == end).then_some(end + piece.size);
        let size = pieces.iter().try_fold(0, follow).ok_or_else(damaged)?;
        check_object_size(size)?;
        Ok(Self { archive, pieces, size })
    }

    /// The version of the compressed bundle that it was. It decodes to that bundle's plain form.
    pub fn bundle_version(&self) -> Option<u16> {
        self.archive.index().group().strip_prefix(COMPRESSED_GROUP)?.parse().ok()
    }

    /// The pieces that are code objects.
    pub fn code(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().filter(|piece| piece.target != DATA)
    }

    /// Decodes and verifies one piece.
    pub fn read_piece(&self, piece: &Piece) -> Result<Vec<u8>> {
        self.archive
            .fetch(&piece.offset.to_string(), &piece.target)
            .map_err(|error| self.about_file(error))
    }

    /// A piece's key and target, with which an error starts, mean nothing to a user.
    fn about_file(&self, error: Error) -> Error {
        match error
            .cause()
            .split_once(": ")
            .filter(|_| error.raw_os_error().is_none() && !error.is_exhaustion())
        {
            Some((_, cause)) => Error::new(error.kind(), cause).in_file(self.archive.path()),
            None => error,
        }
    }

    /// Decodes and verifies the whole file.
    pub fn read(&self) -> Result<Vec<u8>> {
        if let [only] = &self.pieces[..] {
            return self.read_piece(only);
        }
        let mut bytes = Vec::new();
        reserve(&mut bytes, self.size).in_file(self.archive.path())?;
        for Piece { offset, target, size } in &self.pieces {
            bytes.resize((offset + size) as usize, 0);
            self.archive
                .fetch_into(&offset.to_string(), target, &mut bytes[*offset as usize..])
                .map_err(|error| self.about_file(error))?;
        }
        Ok(bytes)
    }
}
