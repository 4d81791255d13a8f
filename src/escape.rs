//! Keeps control characters in JSON and in file contents from reaching a terminal.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::path::{Printable, steers_terminal};

/// Compact JSON that also escapes DEL, the C1 controls and the bidirectional controls.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, InertJson))?)
}

struct InertJson;

impl Formatter for InertJson {
    fn write_string_fragment<W>(&mut self, out: &mut W, mut text: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        if text.bytes().all(|byte| byte < 0x7F) {
            return out.write_all(text.as_bytes());
        }
        while let Some((at, c)) = text.char_indices().find(|&(_, c)| steers_terminal(c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(c))?;
            text = &text[at + c.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

/// Writes `bytes` as [`Printable`] does, but keeps newlines and tabs.
pub fn write_text(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    bytes.split_inclusive(|byte| b"\n\t".contains(byte)).try_for_each(|piece| match piece {
        [text @ .., end @ (b'\n' | b'\t')] => write!(out, "{}{}", Printable(text), *end as char),
        text => write!(out, "{}", Printable(text)),
    })
}

/// The length of `bytes` without a last character that the next block may complete.
pub fn complete_length(bytes: &[u8]) -> usize {
    bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
}

/// Text for an element of HTML or XML, shown as [`Printable`] shows it.
pub fn markup(text: &str) -> String {
    let text = Printable(text.as_bytes()).to_string();
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_holds_no_raw_control_and_means_the_same() {
        let text = "a\x1b\x7f\u{9b}\u{202e}文\n";
        let mut json = Vec::new();
        write_json(&mut json, &text).unwrap();
        assert_eq!(str::from_utf8(&json).unwrap(), r#""a\u001b\u007f\u009b\u202e文\n""#);
        assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
    }

    #[test]
    fn text_keeps_only_newlines_and_tabs() {
        let mut shown = Vec::new();
        write_text(&mut shown, b"a\tb\r\n\x1b[2J\xFF").unwrap();
        assert_eq!(shown, b"a\tb\\r\n\\u{1b}[2J\\xFF");
    }

    #[test]
    fn a_split_character_waits_for_its_rest() {
        assert_eq!(complete_length(b"a\xE6\x96"), 1);
        assert_eq!(complete_length("a文".as_bytes()), 4);
    }
}
