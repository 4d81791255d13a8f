//! Looking into a YAML tree, changing it, and writing it out again.

use std::fmt::{self, Display};

use super::yaml::{Node, Value};

/// `-` and `_` in a key are the same.
pub fn same_key(one: &str, other: &str) -> bool {
    let plain = |byte| if byte == b'-' { b'_' } else { byte };
    one.bytes().map(plain).eq(other.bytes().map(plain))
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    fn is_key(&self, key: &str) -> bool {
        self.text().is_some_and(|text| same_key(text, key))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|(name, _)| name.is_key(key)).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Value::Map(entries) = &mut self.value else { return None };
        entries.iter_mut().find(|(name, _)| name.is_key(key)).map(|(_, value)| value)
    }

    /// Removes a key, and returns its value with the key's line.
    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Value::Map(entries) = &mut self.value else { return None };
        let (name, node) = entries.remove(entries.iter().position(|(name, _)| name.is_key(key))?);
        Some(Self { place: name.place, ..node })
    }

    /// Adds a key that this map lacks.
    pub fn set(&mut self, key: &str, text: &str) {
        let node = |text: &str| Self { place: self.place.clone(), value: Value::Text(text.into()) };
        let entry = (node(key), node(text));
        if let Value::Map(entries) = &mut self.value {
            entries.push(entry);
        }
    }

    pub fn mark_inherited(&mut self) {
        self.place.is_inherited = true;
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(Self::mark_inherited),
            Value::Map(entries) => entries.iter_mut().for_each(|(_, node)| node.mark_inherited()),
            Value::Null(_) | Value::Text(_) => {}
        }
    }
}

/// As YAML on one line.
impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Null(spelling) => f.write_str(if spelling == "~" { "~" } else { "null" }),
            Value::Text(text) => serde_json::Value::from(text.as_str()).fmt(f),
            Value::List(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Value::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{key}: {value}"));
                write!(f, "{{{}}}", Vec::from_iter(entries).join(", "))
            }
        }
    }
}
