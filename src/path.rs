//! Paths as bytes, and their two spellings as text: one for JSON and one for terminals.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// As many as the kernel follows in one path.
pub const MOST_SYMLINKS: usize = 40;

/// A path on the host, or one relative to a workspace's top (which is the empty path).
///
/// JSON holds it percent-encoded; `Display` is safe for a terminal.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "String", inline, description = "")]
pub struct RawPath(pub Vec<u8>);

impl RawPath {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn join(&self, name: &[u8]) -> Self {
        let mut joined = Self(Vec::with_capacity(self.len() + 1 + name.len()));
        joined.0.extend_from_slice(self);
        joined.push(name);
        joined
    }

    pub fn push(&mut self, name: &[u8]) {
        if !self.is_empty() {
            self.0.push(b'/');
        }
        self.0.extend_from_slice(name);
    }

    pub fn components(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// The directory and the name of a path in a workspace; the top has neither.
    pub fn split_last(&self) -> Option<(Self, &[u8])> {
        let mut parts = self.rsplitn(2, |&byte| byte == b'/');
        let name = parts.next().filter(|name| !name.is_empty())?;
        Some((Self(parts.next().unwrap_or_default().to_vec()), name))
    }

    /// Whether this is `ancestor` or lies beneath it.
    pub fn is_within(&self, ancestor: &[u8]) -> bool {
        ancestor.is_empty()
            || self.strip_prefix(ancestor).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }

    /// The spelling in events and JSON: `%` and bytes that are not UTF-8 become `%XX`, and a
    /// workspace's top is `.`.
    pub fn encoded(&self) -> Cow<'_, str> {
        match str::from_utf8(self) {
            Ok("") => ".".into(),
            Ok(text) if !text.contains('%') => text.into(),
            _ => {
                let mut text = String::new();
                for chunk in self.utf8_chunks() {
                    text.push_str(&chunk.valid().replace('%', "%25"));
                    text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
                }
                text.into()
            }
        }
    }

    /// The inverse of [`encoded`](Self::encoded).
    pub fn decode(text: &str) -> Self {
        match text {
            "." => Self::default(),
            _ => Self(percent_encoding::percent_decode_str(text).collect()),
        }
    }
}

/// Some paths with all that is beneath them. A question costs the same however many they are.
pub struct Subtrees<'a> {
    tops: HashSet<&'a Path>,
    ways: HashSet<&'a Path>,
}

impl<'a> Subtrees<'a> {
    pub fn new(tops: impl IntoIterator<Item = &'a RawPath>) -> Self {
        let tops = HashSet::from_iter(tops.into_iter().map(RawPath::as_path));
        Self { ways: tops.iter().flat_map(|top| top.ancestors()).collect(), tops }
    }

    pub fn contain(&self, path: &RawPath) -> bool {
        !self.tops.is_empty() && path.as_path().ancestors().any(|above| self.tops.contains(above))
    }

    /// Whether one of them begins at or beneath `path`.
    pub fn begin_within(&self, path: &RawPath) -> bool {
        self.ways.contains(path.as_path())
    }
}

impl Deref for RawPath {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<P: AsRef<OsStr> + ?Sized> From<&P> for RawPath {
    fn from(path: &P) -> Self {
        Self(path.as_ref().as_bytes().to_vec())
    }
}

impl fmt::Display for RawPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(if self.is_empty() { b"." } else { self }).fmt(f)
    }
}

impl fmt::Debug for RawPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

impl Serialize for RawPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&self.encoded())
        } else {
            serializer.serialize_bytes(self)
        }
    }
}

impl<'de> Deserialize<'de> for RawPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Ok(Self::decode(&String::deserialize(deserializer)?))
        } else {
            serde_bytes::deserialize(deserializer).map(Self)
        }
    }
}

/// Shows any bytes on one line of a terminal, with escapes for whatever could steer it.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((at, c)) = rest.char_indices().find(|(_, c)| steers_terminal(*c)) {
                write!(f, "{}{}", &rest[..at], c.escape_default())?;
                rest = &rest[at + c.len_utf8()..];
            }
            f.write_str(rest)?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02X}"))?;
        }
        Ok(())
    }
}

/// Control characters, and those that reorder or break the text around them.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Resolves `.` and `..` without asking the filesystem; `None` if the path climbs out.
pub fn normalize(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => normal.pop().then_some(())?,
            other => normal.push(other),
        }
    }
    Some(normal)
}

/// The directories above a path in a workspace, outermost first and without the top.
pub fn dirs_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = path.iter().enumerate().filter(|&(_, &byte)| byte == b'/');
    slashes.filter_map(|(end, _)| path.get(..end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_escapes_only_percent_and_invalid_bytes() {
        let path = RawPath(b"a%b/\xFF\xE6\x96\x87\n".to_vec());
        assert_eq!(path.encoded(), "a%25b/%FF文\n");
        assert_eq!(RawPath::decode(&path.encoded()), path);
        assert_eq!(RawPath::decode(&RawPath::default().encoded()), RawPath::default());
    }

    #[test]
    fn display_cannot_steer_a_terminal() {
        let path = RawPath(b"\x1b[2J\n\xFF\xC2\x9B\xE6\x96\x87".to_vec());
        assert_eq!(path.to_string(), "\\u{1b}[2J\\n\\xFF\\u{9b}文");
    }

    #[test]
    fn within_compares_whole_components() {
        let path = RawPath::from("src/lib.rs");
        assert!(path.is_within(b"") && path.is_within(b"src") && path.is_within(b"src/lib.rs"));
        assert!(!path.is_within(b"sr") && !path.is_within(b"src/lib.rs/x"));
    }
}
