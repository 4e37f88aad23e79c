//! The checksummed envelope of a manifest. All numbers are little-endian.
//!
//! ```text
//! magic (8)  version (4)  total length (8)
//! tag (4)  required (1)  length (8)  xxHash64 of the body (8)  body      for each section
//! xxHash64 of all before it (8)
//! ```

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh64::xxh64;

use crate::Damage;

const MAGIC: &[u8; 8] = b"WEIRMNFT";
const VERSION: u32 = 1;
const HEADER: usize = 8 + 4 + 8;
const SECTION_HEADER: usize = 4 + 1 + 8 + 8;
const TRAILER: usize = 8;

/// The name of a section.
pub type Tag = [u8; 4];

pub(crate) struct Section<'a> {
    pub tag: Tag,
    /// Whether a reader that does not know the tag must refuse the file.
    pub required: bool,
    pub body: &'a [u8],
}

pub(crate) fn encode(sections: &[Section<'_>]) -> Bytes {
    let total = HEADER + sections.iter().map(|section| SECTION_HEADER + section.body.len()).sum::<usize>() + TRAILER;
    let mut out = Vec::with_capacity(total);
    out.put_slice(MAGIC);
    out.put_u32_le(VERSION);
    out.put_u64_le(total as u64);
    for section in sections {
        out.put_slice(&section.tag);
        out.put_u8(section.required.into());
        out.put_u64_le(section.body.len() as u64);
        out.put_u64_le(xxh64(section.body, 0));
        out.put_slice(section.body);
    }
    out.put_u64_le(xxh64(&out, 0));
    out.into()
}

/// `file` with a last checksum that matches, whatever it holds.
#[cfg(any(fuzzing, test))]
pub(crate) fn resealed(mut file: Vec<u8>) -> Bytes {
    file.truncate(file.len().saturating_sub(TRAILER));
    file.put_u64_le(xxh64(&file, 0));
    file.into()
}

/// The bodies of the sections that are `known`.
pub(crate) fn decode(file: &Bytes, known: impl Fn(&Tag) -> bool) -> Result<BTreeMap<Tag, Bytes>, Damage> {
    let found = file.len() as u64;
    if !MAGIC.starts_with(&file[..file.len().min(MAGIC.len())]) {
        return Err(Damage::malformed("it does not begin as a Weir manifest does"));
    }
    if file.len() < HEADER + TRAILER {
        return Err(Damage::Truncated { found, expected: (HEADER + TRAILER) as u64 });
    }
    let mut rest = file.slice(MAGIC.len()..);
    let version = rest.get_u32_le();
    if version > VERSION {
        return Err(Damage::NewerVersion { found: version, supported: VERSION });
    }
    Damage::check_length(found, rest.get_u64_le())?;
    if rest.split_off(rest.len() - TRAILER).get_u64_le() != xxh64(&file[..file.len() - TRAILER], 0) {
        return Err(Damage::Checksum);
    }

    let mut sections = BTreeMap::new();
    while !rest.is_empty() {
        let overrun = || Damage::malformed("a section runs past its end");
        if rest.len() < SECTION_HEADER {
            return Err(overrun());
        }
        let (tag, required) = (rest.get_u32().to_be_bytes(), rest.get_u8() != 0);
        let (length, checksum) = (rest.get_u64_le(), rest.get_u64_le());
        let length = usize::try_from(length).ok().filter(|length| *length <= rest.len()).ok_or_else(overrun)?;
        let body = rest.split_to(length);
        if xxh64(&body, 0) != checksum {
            return Err(Damage::Checksum);
        }
        if known(&tag) {
            sections.insert(tag, body);
        } else if required {
            return Err(Damage::UnknownSection { tag: String::from_utf8_lossy(&tag).into() });
        }
    }
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(required: bool) -> Vec<u8> {
        let known = Section { tag: *b"KNOW", required: true, body: b"body" };
        encode(&[Section { tag: *b"NEXT", required, body: b"later" }, known]).to_vec()
    }

    fn read(file: Vec<u8>) -> Result<BTreeMap<Tag, Bytes>, Damage> {
        decode(&file.into(), |tag| tag == b"KNOW")
    }

    #[test]
    fn an_unknown_section_is_skipped_unless_it_is_required() {
        assert_eq!(read(file(false)), Ok([(*b"KNOW", Bytes::from("body"))].into()));
        assert_eq!(read(file(true)), Err(Damage::UnknownSection { tag: "NEXT".into() }));
    }

    #[test]
    fn trailing_bytes_and_truncation_are_told_apart() {
        let whole = file(false);
        let expected = whole.len() as u64;
        assert_eq!(read([&whole[..], &[0]].concat()), Err(Damage::TrailingBytes { found: expected + 1, expected }));
        for length in 0..whole.len() {
            assert!(matches!(read(whole[..length].to_vec()), Err(Damage::Truncated { .. })), "cut to {length}");
        }
    }

    #[test]
    fn every_flipped_bit_is_noticed() {
        for bit in 0..file(false).len() * 8 {
            let mut flipped = file(false);
            flipped[bit / 8] ^= 1 << (bit % 8);
            let damage = read(flipped).unwrap_err();
            assert!(bit / 8 < HEADER || damage == Damage::Checksum, "bit {bit}: {damage}");
        }
    }

    #[test]
    fn a_newer_version_is_not_mistaken_for_damage() {
        let mut newer = file(false);
        newer[MAGIC.len()] += 1;
        assert_eq!(read(newer), Err(Damage::NewerVersion { found: VERSION + 1, supported: VERSION }));
    }
}
