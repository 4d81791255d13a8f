//! Any JSON value, held in its RFC 8785 form.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Number, Value};

use super::json::{FIRST_INEXACT, Json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Canonical(Box<str>);

impl Canonical {
    /// Every number becomes a double.
    pub fn of(value: &Value) -> Self {
        Self(Json::default().any(value).text().into())
    }

    /// An event's metadata, which is usually empty.
    pub fn unless_empty(value: &Value) -> Option<Self> {
        value.as_object().is_none_or(|members| !members.is_empty()).then(|| Self::of(value))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn value(&self) -> Value {
        let mut value = serde_json::from_str(&self.0).unwrap_or_default();
        restore_doubles(&mut value);
        value
    }
}

/// The canonical form of 1e18 has only digits, and a reader would take it for an exact integer.
fn restore_doubles(value: &mut Value) {
    match value {
        Value::Number(number) if !is_exact_integer(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(restore_doubles),
        Value::Object(members) => members.values_mut().for_each(restore_doubles),
        _ => {}
    }
}

pub(super) fn is_exact_integer(number: &Number) -> bool {
    number.as_i64().is_some_and(|integer| integer.unsigned_abs() < FIRST_INEXACT)
}

impl Serialize for Canonical {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => self.value().serialize(serializer),
            false => serializer.serialize_str(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Canonical {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => Value::deserialize(deserializer).map(|value| Self::of(&value)),
            false => Box::deserialize(deserializer).map(Self),
        }
    }
}

/// Turns each integer in a JSON text that a double would round into a string of its digits.
pub(super) fn quote_big_integers(text: &[u8]) -> Cow<'_, [u8]> {
    let most = i128::from(FIRST_INEXACT - 1);
    quote_integers_outside(text, -most..=most)
}

pub fn quote_integers_outside(text: &[u8], exact: RangeInclusive<i128>) -> Cow<'_, [u8]> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("it is a constant")
    });
    if !text.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= 16) {
        return text.into();
    }
    TOKEN.replace_all(text, |token: &Captures| {
        let token = token.get_match().as_bytes();
        let digits = token.trim_prefix(b"-");
        let is_integer = digits.iter().all(u8::is_ascii_digit) && !digits.starts_with(b"0");
        let is_exact = || {
            let number = String::from_utf8_lossy(token).parse::<i128>();
            number.is_ok_and(|number| exact.contains(&number))
        };
        if is_integer && !is_exact() { [b"\"", token, b"\""].concat() } else { token.to_vec() }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_keys_are_spelled_as_the_standard_says() {
        let given =
            r#"{"\uff21":[1E30,4.50,2e-3,1e-7,-0.0,1e18,10.0,-7],"😀":"\u000f\/€","":null}"#;
        let canonical = Canonical::of(&given.parse().unwrap());
        assert_eq!(
            canonical.as_str(),
            r#"{"":null,"😀":"\u000f/€","Ａ":[1e+30,4.5,0.002,1e-7,0,1000000000000000000,10,-7]}"#
        );
        assert!(canonical.value()["Ａ"][5].is_f64());
        assert_eq!(Canonical::of(&canonical.value()), canonical);
    }

    #[test]
    fn only_integers_that_would_be_rounded_become_strings() {
        let kept = r#"9007199254740991,0.12345678901234567890,"\" 9007199254740992",1e300"#;
        let given = format!("[{kept},9007199254740992,-123456789012345678901234567890]");
        assert_eq!(
            String::from_utf8_lossy(&quote_big_integers(given.as_bytes())),
            format!(r#"[{kept},"9007199254740992","-123456789012345678901234567890"]"#)
        );
    }
}
