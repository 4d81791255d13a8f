//! The tables describe to editors what the parser reads, so the two must agree.

use super::*;
use crate::config::tables::{Key, Keys, Shape, WORKSPACE};

/// Writes a file around a value.
type Wrap<'a> = &'a dyn Fn(&str) -> String;

/// Visits each key that holds a value.
fn visit(keys: &Keys, wrap: Wrap, each: &dyn Fn(&Key, Wrap)) {
    let needed = match keys.name {
        "INDEX" | "FILE" => &["path: p", "version: '1'"][..1 + usize::from(keys.name == "INDEX")],
        "TOOLCHAIN" | "CACHE" => &["name: n"],
        "PIN" => &["key: K", "source: env"],
        "HEALTH" => &["command: c"],
        _ => &[],
    };
    for key in keys.keys {
        let others = needed.iter().filter(|other| !other.starts_with(&format!("{}:", key.name)));
        let others = String::from_iter(others.map(|other| format!(", {other}")));
        let with = |value: &str| wrap(&format!("{{{}: {value}{others}}}", key.name));
        match key.shape {
            Shape::Section(inner) | Shape::Items(inner) => visit(inner, &with, each),
            Shape::Named(inner) => visit(inner, &|value| with(&format!("{{a: {value}}}")), each),
            _ => each(key, &with),
        }
    }
}

#[test]
fn each_key_is_read_as_its_table_says() {
    let scene = Scene::new();
    visit(&WORKSPACE, &|keys| format!("workspace: {keys}"), &|key, with| {
        let refusal = |value| scene.load(with(value)).map(drop).unwrap_err().to_string();
        let asks_for = |value, words: &str| {
            assert!(refusal(value).contains(words), "{}: {}", with(value), refusal(value));
        };
        match key.shape {
            Shape::Choice(words) => {
                let words = Vec::from_iter(words.iter().map(|word| format!("`{word}`")));
                let listed = format!("write one of {}", words.join(", "));
                assert!(refusal("x").ends_with(&listed), "{listed}: {}", refusal("x"));
            }
            Shape::Flag => asks_for("x", "`true` or `false`"),
            Shape::Number => asks_for("x", "a whole number"),
            Shape::Texts => asks_for("x", "a list"),
            Shape::Text | Shape::OneOrMore => asks_for("[[x]]", "cannot take a list"),
            _ => {}
        }
    });
}
