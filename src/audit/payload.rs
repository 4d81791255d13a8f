//! Makes a payload from JSON, and reads its members whatever their types.

use serde_json::Value;

use super::canonical::Canonical;
use super::event::{ContentId, Event, Field, Outcome, Payload};
use super::json::FIRST_INEXACT;
use super::kind;
use crate::path::RawPath;

impl From<Value> for Field {
    fn from(value: Value) -> Self {
        match value {
            Value::Bool(flag) => Self::Flag(flag),
            Value::String(text) => Self::Text(text.into()),
            Value::Array(items) if items.iter().all(Value::is_string) => {
                Self::Texts(serde_json::from_value(items.into()).unwrap_or_default())
            }
            other => match other.as_u64() {
                Some(number @ ..FIRST_INEXACT) => Self::Number(number),
                _ => Self::Json(Canonical::of(&other)),
            },
        }
    }
}

/// The path that is spelled exactly so.
fn spelled_path(text: &str) -> Option<RawPath> {
    Some(RawPath::decode(text)).filter(|path| path.encoded() == text)
}

fn spelled_content(text: &str) -> Option<ContentId> {
    let (scheme, digits) = text.split_once(':')?;
    let hash = hex::FromHex::from_hex(digits).ok()?;
    let id = if scheme == "sha256" { ContentId::Sha256(hash) } else { ContentId::Chunks(hash) };
    (id.to_string() == text).then_some(id)
}

impl From<Value> for Payload {
    fn from(value: Value) -> Self {
        let Value::Object(members) = value else {
            return Self { whole: Some(Canonical::of(&value)), ..Self::default() };
        };
        let mut payload = Self::default();
        for (key, value) in members {
            let field = Field::from(value);
            let is_taken = match (key.as_str(), &field) {
                ("path", Field::Text(text)) => set(&mut payload.path, spelled_path(text)),
                ("to", Field::Text(text)) => set(&mut payload.to, spelled_path(text)),
                ("content", Field::Text(text)) => set(&mut payload.content, spelled_content(text)),
                ("bytes", Field::Number(bytes)) => set(&mut payload.bytes, Some(*bytes)),
                _ => false,
            };
            if !is_taken {
                payload.more.push((key.into(), field));
            }
        }
        payload
    }
}

fn set<T>(slot: &mut Option<T>, value: Option<T>) -> bool {
    *slot = value;
    slot.is_some()
}

impl Payload {
    pub fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            Field::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        match self.get(key)? {
            Field::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.get(key) == Some(&Field::Flag(true))
    }

    /// One of the other members, or null.
    pub fn member(&self, key: &str) -> Value {
        match self.get(key) {
            None => Value::Null,
            Some(Field::Flag(flag)) => (*flag).into(),
            Some(Field::Number(number)) => (*number).into(),
            Some(Field::Text(text)) => (**text).into(),
            Some(Field::Texts(texts)) => texts.clone().into(),
            Some(Field::Json(json)) => json.value(),
        }
    }

    /// What the member `paths` lists.
    pub fn listed(&self) -> impl Iterator<Item = RawPath> {
        let texts = match self.get("paths") {
            Some(Field::Texts(texts)) => &texts[..],
            _ => &[],
        };
        texts.iter().map(|text| RawPath::decode(text))
    }
}

impl Event {
    pub fn metadata(&self) -> Value {
        self.metadata.as_ref().map_or_else(|| Value::Object(Default::default()), Canonical::value)
    }

    /// The paths under which everything may have been replaced at once: by a rename, or by a
    /// command that counts its `changes`. The top stands for a list that is missing or cut.
    pub fn subtrees(&self) -> Vec<RawPath> {
        let payload = &self.payload;
        match payload.number("changes") {
            _ if self.outcome != Outcome::Ok => Vec::new(),
            _ if self.kind == kind::RENAME => payload.paths().cloned().collect(),
            None | Some(0) => Vec::new(),
            Some(changes) => {
                let listed = Vec::from_iter(payload.listed());
                // A rollback lists the paths that were chosen, which may be directories.
                let needed = if self.kind == kind::ROLLBACK { 1 } else { changes };
                if listed.len() as u64 >= needed { listed } else { vec![RawPath::default()] }
            }
        }
    }

    /// The names that say what went wrong, the most telling first.
    pub fn causes(&self) -> Vec<String> {
        let error = self.payload.member("error");
        let nested = ["reason_code", "code", "type", "taxonomy", "message"].map(|key| &error[key]);
        let flat = ["errno", "reason_code", "taxonomy", "reason", "rule"];
        let flat = flat.map(|key| self.payload.member(key));
        let all = [&error].into_iter().chain(nested).chain(&flat);
        all.filter_map(|value| Some(value.as_str()?.to_owned())).collect()
    }
}
