//! Checks a chain that was exported as JSON lines, by the published rule alone.

use std::fmt;
use std::io::{self, BufRead, Read};

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::event::{Hash, Head};
use super::kind;
use super::proof::{Anchors, Judge, Verdict, finding, require};
use super::verify::{ALTERED, MISSING};
use crate::error::{Context, Result};
use crate::sha256::Sha256;

/// Escapes can make a printed event six times as long as the line that was recorded.
const MAX_LINE_BYTES: usize = 128 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Checks the output of `wardfs log --json`.
pub fn verify_file(input: impl BufRead, anchors: &Anchors) -> Result<Verdict> {
    let mut judge = Judge::new(anchors, Head::default());
    let result = for_each_line(input, |text| check_event(text, &mut judge));
    let result = result.and_then(|()| require(judge.good.seq > 0, "the file holds no events"));
    Ok(judge.verdict(result)?.ended(anchors))
}

/// Skips blank lines, and puts the line's number in an error.
pub(super) fn for_each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut line = Vec::new();
    for number in 1_u64.. {
        line.clear();
        if input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let place = || format!("line {number}");
        require(line.len() <= MAX_LINE_BYTES, "it is longer than 128 MiB").context(place)?;
        let text = line.trim_prefix(BOM).trim_ascii();
        if !text.is_empty() {
            visit(text).context(place)?;
        }
    }
    Ok(())
}

pub(super) fn parse_line<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| {
        // Each line is parsed alone, so the parser's own line number is always 1.
        finding(format!("it is not an event's JSON: {error}").replace("line 1 ", ""))
    })
}

fn check_event(text: &[u8], judge: &mut Judge) -> Result<()> {
    let Unambiguous(Value::Object(mut event)) = parse_line(text)? else {
        return Err(finding("it is not a JSON object"));
    };
    let seq = judge.good.seq + 1;
    let misplaced = match seq {
        1 => "the file does not start at event 1; only a whole, unfiltered log can be checked",
        _ => MISSING,
    };
    require(event.get("seq").and_then(Value::as_f64) == Some(seq as f64), misplaced)?;

    let prev_hash = hex::encode(judge.good.hash);
    let linked = event.get("prev_hash").is_some_and(|claimed| *claimed == *prev_hash);
    require(linked, "its prev_hash is not the hash of the event before it")?;
    let hash_of = |event: &Map<String, Value>| -> Result<Hash> {
        let canonical = serde_json_canonicalizer::to_vec(event).map_err(io::Error::from)?;
        Ok(Sha256::new().chain_update(canonical).chain_update(&prev_hash).finalize())
    };
    let claimed = event.remove("hash");
    let hash = hash_of(&event)?;
    require(claimed.is_some_and(|claimed| claimed == hex::encode(hash)), ALTERED)?;
    let mut signed = None;
    if event.get("type").and_then(Value::as_str).is_some_and(kind::is_signed) {
        let metadata = event.insert("metadata".into(), Map::new().into());
        signed = Some((metadata.unwrap_or_default(), hash_of(&event)?));
    }
    judge.accept(Head { seq, hash }, signed)
}

/// JSON without duplicate keys, which could show one value to a reader and another to the hash.
pub(super) struct Unambiguous(pub Value);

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
