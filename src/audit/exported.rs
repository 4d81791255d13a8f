//! Checks a chain that was exported as JSON lines, by the published rule alone.

use std::fmt;
use std::io::{BufRead, Read};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::event::Head;
use super::verify::{ALTERED, MISSING, Verdict, require};
use crate::error::{Context, Error, Reason, Result};

const MAX_LINE_BYTES: usize = 16 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Checks the output of `wardfs log --json`.
pub fn verify_file(input: impl BufRead) -> Result<Verdict> {
    let mut good = Head::default();
    let result = check_lines(input, &mut good);
    Verdict::after(good.seq, result)
}

fn check_lines(mut input: impl BufRead, good: &mut Head) -> Result<()> {
    let mut line = Vec::new();
    for number in 1_u64.. {
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let place = || format!("line {number}");
        require(line.len() <= MAX_LINE_BYTES, "it is longer than 16 MiB").context(place)?;
        let text = line.strip_prefix(BOM).unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            *good = check_event(text, *good).context(place)?;
        }
    }
    require(good.seq > 0, "the file holds no events")
}

fn check_event(text: &[u8], previous: Head) -> Result<Head> {
    let not_json = |error: serde_json::Error| {
        // Each line is parsed alone, so the parser's own line number is always 1.
        let cause = format!("it is not an event's JSON: {error}").replace("line 1 ", "");
        Error::new(Reason::Damaged, cause)
    };
    let Unambiguous(value) = serde_json::from_slice(text).map_err(not_json)?;
    let Value::Object(mut event) = value else {
        return Err(Error::new(Reason::Damaged, "it is not a JSON object"));
    };
    let seq = previous.seq + 1;
    let misplaced = match seq {
        1 => "the file does not start at event 1; only a whole, unfiltered log can be checked",
        _ => MISSING,
    };
    require(event.get("seq").and_then(Value::as_f64) == Some(seq as f64), misplaced)?;

    let prev_hash = hex::encode(previous.hash);
    let linked = event.get("prev_hash").is_some_and(|claimed| *claimed == *prev_hash);
    require(linked, "its prev_hash is not the hash of the event before it")?;
    let claimed = event.remove("hash");
    let canonical = serde_json_canonicalizer::to_vec(&event).map_err(not_json)?;
    let hash = Sha256::new_with_prefix(canonical).chain_update(prev_hash).finalize().into();
    require(claimed.is_some_and(|claimed| claimed == hex::encode(hash)), ALTERED)?;
    Ok(Head { seq, hash })
}

/// JSON without duplicate keys, which could show one value to a reader and another to the hash.
struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Self)
    }
}

struct UnambiguousVisitor;

impl<'de> Visitor<'de> for UnambiguousVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Unambiguous(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Unambiguous(value))) = members.next_entry()? {
            if object.insert(key, value).is_some() {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        Ok(object.into())
    }
}
