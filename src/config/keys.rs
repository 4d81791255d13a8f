//! Typed access to a section's values.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

pub use super::tables::*;
use super::values::quoted;
use super::yaml::{Node, Place, Value};
use super::yaml_edit::same_key;
use crate::error::{Error, Result};

impl Keys {
    fn names(&self) -> impl DoubleEndedIterator<Item = &'static str> {
        self.keys.iter().map(|key| key.name)
    }

    fn recognise(&self, written: &str, place: &Place) -> Result<&'static str> {
        let find = |keys: &Self| keys.names().find(|known| same_key(known, written));
        if let Some(known) = find(self) {
            return Ok(known);
        }
        // Enough of a long key to judge by, so that the comparison stays cheap.
        let start: String = written.to_lowercase().replace('-', "_").chars().take(64).collect();
        let likeness =
            |known: &str| strsim::normalized_damerau_levenshtein(&start, &known.replace('-', "_"));
        let known = self.names().rev();
        let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        let hint = match SECTIONS.into_iter().find(|keys| find(keys).is_some()) {
            Some(section) => format!("it belongs {}", section.position),
            None => format!("the nearest known key is `{nearest}`"),
        };
        let error = place.error(format!("unknown key {} {}", quoted(written), self.position));
        Err(error.hint(hint).detail("key", written).detail("nearest", nearest))
    }
}

/// A map whose keys are all supported.
#[derive(Default)]
pub struct Section<'a>(Vec<Field<'a>>);

impl<'a> Section<'a> {
    pub fn of(field: Field<'a>) -> Self {
        Self(vec![field])
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.0.iter().copied().find(|field| same_key(field.key, key))
    }

    pub fn read<T>(&self, key: &str, read: impl Fn(Field<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The section under `key`, which is empty if it is left out.
    pub fn section(&self, key: &str, keys: &Keys) -> Result<Self> {
        Ok(self.read(key, |field| field.section(keys))?.unwrap_or_default())
    }
}

/// A value, with the key that it is under.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'static str,
    pub place: &'a Place,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn new(key: &'static str, node: &'a Node) -> Self {
        Self { key, place: &node.place, value: &node.value }
    }

    /// Whichever of two keys that exclude each other is given.
    pub fn either(one: Option<Self>, other: Option<Self>, both: &str) -> Result<Option<Self>> {
        match (one, other) {
            (Some(one), Some(other)) => {
                let later = if one.place.line > other.place.line { one } else { other };
                Err(later.place.error(format!("{both} are both given")).hint("keep one of them"))
            }
            _ => Ok(one.or(other)),
        }
    }

    pub fn section(self, keys: &Keys) -> Result<Section<'a>> {
        let example = || format!("write keys such as `{}:`", keys.names().next().unwrap_or(""));
        let entries = match self.value {
            Value::Map(entries) => entries.as_slice(),
            Value::Null(_) => &[],
            _ => {
                let cause = format!("expected keys and values {}", keys.position);
                return Err(self.place.error(cause).hint(example()));
            }
        };
        let mut section = Section::default();
        for (Node { place, value: key }, node) in entries {
            let (Value::Text(written) | Value::Null(written)) = key else {
                return Err(place.error("a key is a list or a map").hint(example()));
            };
            let key = keys.recognise(written, place)?;
            if section.get(key).is_some() {
                let error = place.error(format!("`{key}` is given twice"));
                return Err(error.hint("keep one of them: `-` and `_` in a key are the same"));
            }
            section.0.push(Field { key, place, value: &node.value });
        }
        Ok(section)
    }

    pub fn list(self) -> Result<impl Iterator<Item = Self>> {
        let items = match self.value {
            Value::List(items) => items.as_slice(),
            Value::Null(_) => &[],
            _ => return Err(self.wrong("a list, with `- ` before each item")),
        };
        Ok(items.iter().map(move |item| Self::new(self.key, item)))
    }

    pub fn text(self) -> Result<&'a str> {
        self.parse("text", Some)
    }

    /// Text in which a lone `~`, YAML's null, is the home directory.
    pub fn path(self) -> Result<&'a str> {
        match self.value {
            Value::Null(spelling) if spelling == "~" => Ok(spelling),
            _ => self.parse("a path", Some),
        }
    }

    pub fn flag(self) -> Result<bool> {
        self.parse("`true` or `false`", |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    pub fn number<T: FromStr + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Result<T> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(&wanted, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| quoted(word)).collect();
        self.parse(&format!("one of {}", words.join(", ")), |text| {
            let text = text.to_lowercase();
            choices.iter().find(|(word, _)| same_key(word, &text)).map(|&(_, choice)| choice)
        })
    }

    fn parse<T>(self, wanted: &str, parse: impl Fn(&'a str) -> Option<T>) -> Result<T> {
        match self.value {
            Value::Text(text) if !text.is_empty() => parse(text),
            _ => None,
        }
        .ok_or_else(|| self.wrong(wanted))
    }

    pub fn wrong(self, wanted: &str) -> Error {
        let found = match self.value {
            Value::Text(text) if !text.is_empty() => quoted(text),
            Value::Text(_) | Value::Null(_) => "an empty value".to_owned(),
            Value::List(_) => "a list here".to_owned(),
            Value::Map(_) => "a map here".to_owned(),
        };
        let error = self.place.error(format!("`{}` cannot take {found}", self.key));
        error.hint(format!("write {wanted}")).detail("key", self.key)
    }
}
