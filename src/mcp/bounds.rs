//! Keeps every answer small enough for a model's context.

use serde::Serialize;
use serde_json::{Map, Value, json};

/// What a tool that pages puts in one answer.
pub const PAGE_BYTES: usize = 20_000;
/// Past this, any answer is cut.
const MOST_BYTES: usize = 30_000;
/// A list that is cut keeps as many items as a text keeps times this many bytes.
const BYTES_PER_ITEM: usize = 32;

pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Cuts the middle, since a summary comes last.
pub fn text(text: String) -> String {
    if text.len() <= MOST_BYTES {
        return text;
    }
    let head = &text[..text.floor_char_boundary(PAGE_BYTES / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - PAGE_BYTES / 10)..];
    let head = head.rsplit_once('\n').map_or(head, |(whole_lines, _)| whole_lines);
    let tail = tail.split_once('\n').map_or(tail, |(_, whole_lines)| whole_lines);
    format!("{head}\n[{} bytes left out]\n{tail}", text.len() - head.len() - tail.len())
}

/// Shortens the longest lists and texts. `left_out` then has each one's JSON pointer, with the
/// number of items or bytes that it lost.
pub fn object(mut object: Value) -> Value {
    let (mut left_out, mut most) = (Map::new(), PAGE_BYTES);
    while most > 0 && json_size(&(&object, &left_out)) > MOST_BYTES {
        most /= 2;
        shorten(&mut object, "", most, &mut left_out);
        left_out.retain(|pointer, _| object.pointer(pointer).is_some());
    }
    if !left_out.is_empty() {
        object["left_out"] = left_out.into();
    }
    object
}

fn shorten(value: &mut Value, pointer: &str, most: usize, left_out: &mut Map<String, Value>) {
    let mut within = |value, key| shorten(value, &format!("{pointer}/{key}"), most, left_out);
    let lost = match value {
        Value::String(text) => text.split_off(text.floor_char_boundary(most)).len(),
        Value::Array(items) => {
            let lost = items.split_off(items.len().min(most / BYTES_PER_ITEM)).len();
            items.iter_mut().enumerate().for_each(|(at, item)| within(item, at.to_string()));
            lost
        }
        Value::Object(members) => {
            return members.iter_mut().for_each(|(name, member)| within(member, name.clone()));
        }
        _ => 0,
    };
    if lost > 0 {
        let earlier = left_out.get(pointer).and_then(Value::as_u64).unwrap_or(0);
        left_out.insert(pointer.to_owned(), json!(earlier + lost as u64));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_its_first_and_last_lines() {
        let cut = text(format!("first\n{}last\n", "文文\n".repeat(10_000)));
        assert!(
            cut.len() < MOST_BYTES && cut.starts_with("first\n") && cut.ends_with("文\nlast\n")
        );
        assert_eq!(cut.lines().filter(|line| *line != "文文").count(), 3);
    }

    #[test]
    fn a_large_object_says_what_it_lost() {
        let whole =
            json!({"id": "s4", "paths": vec!["p".repeat(99); 5000], "note": "é".repeat(40_000)});
        let cut = object(whole);
        assert!(json_size(&cut) <= MOST_BYTES && cut["id"] == "s4");
        let lost = |pointer: &str| cut["left_out"][pointer].as_u64().unwrap() as usize;
        assert_eq!(cut["paths"].as_array().unwrap().len() + lost("/paths"), 5000);
        assert_eq!(cut["note"].as_str().unwrap().len() + lost("/note"), 80_000);
        assert_eq!(object(json!({"id": "s4"})), json!({"id": "s4"}));
    }
}
