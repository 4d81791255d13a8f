//! Keeps what a hook records small, since a tool's result may hold a whole file.

use serde_json::Value;

const DEEPEST: usize = 32;
/// What any value counts for, besides its text.
const OVERHEAD: usize = 4;

/// A word that is longer is no password, and enough of a token to be known by.
const LONGEST_WORD: usize = 512;

/// Masking comes later. So this leaves no half of a word, which may be a secret that only its whole
/// gives away, and adds no mark, which would keep the start of a pinned one from being recognised.
pub fn text(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    let gap = || kept.rfind(|c: char| c.is_whitespace() || c == '"');
    let gap = (kept.len() < text.len()).then(gap).flatten();
    gap.filter(|at| kept.len() - at <= LONGEST_WORD).map_or(kept, |at| &kept[..at]).to_owned()
}

/// About so many bytes of a value, of which one text takes a quarter at most.
pub fn value(value: &Value, bytes: usize) -> Value {
    Clipper { left: bytes, longest: bytes / 4 }.clip(value, 0)
}

struct Clipper {
    left: usize,
    longest: usize,
}

impl Clipper {
    fn take(&mut self, whole: &str) -> String {
        let kept = text(whole, self.longest);
        self.left = self.left.saturating_sub(kept.len());
        kept
    }

    fn clip(&mut self, value: &Value, depth: usize) -> Value {
        self.left = self.left.saturating_sub(OVERHEAD);
        match value {
            _ if depth > DEEPEST => Value::Null,
            Value::String(whole) => self.take(whole).into(),
            Value::Array(items) => (items.iter())
                .map_while(|item| (self.left > 0).then(|| self.clip(item, depth + 1)))
                .collect(),
            Value::Object(members) => (members.iter())
                .map_while(|(key, member)| {
                    (self.left > 0).then(|| (self.take(key), self.clip(member, depth + 1)))
                })
                .collect(),
            other => other.clone(),
        }
    }
}
