//! The log for people: one short, aligned line an event.

use unicode_width::UnicodeWidthStr;

use crate::audit::{Actor, Event, Field, Linked, Outcome, kind};
use crate::cli::Output;
use crate::cli::format::{count, local_time, pad};
use crate::cli::output::{PLAIN, RED, Style, YELLOW};
use crate::error::Result;
use crate::path::{Printable, RawPath};

/// How many lines are measured together before any is printed.
const BATCH: usize = 1024;
/// One long name does not push every line to the right.
const MAX_WIDTH: usize = 24;

/// Columns only ever widen, so a log of any length streams.
#[derive(Default)]
pub struct Lines {
    waiting: Vec<Line>,
    widths: [usize; 5],
}

struct Line {
    cells: [String; 5],
    rest: String,
    style: Style,
}

impl Lines {
    pub fn push(&mut self, out: &mut Output, Linked { event, origin, .. }: &Linked) -> Result<()> {
        let cells = [
            event.seq.to_string(),
            local_time(event.time()),
            Printable(origin.actor.agent.as_bytes()).to_string(),
            process(&origin.actor),
            Printable(event.kind.as_bytes()).to_string(),
        ];
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = cell.width().min(MAX_WIDTH).max(*width);
        }
        let style = match event.outcome {
            Outcome::Ok => PLAIN,
            Outcome::Denied => RED,
            Outcome::Failed => YELLOW,
        };
        self.waiting.push(Line { cells, rest: describe(event), style });
        if self.waiting.len() < BATCH { Ok(()) } else { self.flush(out) }
    }

    pub fn flush(&mut self, out: &mut Output) -> Result<()> {
        let [seq_width, widths @ ..] = self.widths;
        self.waiting.drain(..).try_for_each(|Line { cells: [seq, cells @ ..], rest, style }| {
            let cells = cells.iter().zip(widths).map(|(cell, width)| pad(cell, width) + "  ");
            let line = format!("{seq:>seq_width$}  {}{rest}", cells.collect::<String>());
            out.styled_line(style, if rest.is_empty() { line.trim_end() } else { &line })
        })
    }
}

fn process(actor: &Actor) -> String {
    let program = actor.exe.as_deref().and_then(|exe| exe.rsplit('/').next());
    match (program, actor.pid) {
        (None, 0) => "-".into(),
        (program, pid) => format!("{}[{pid}]", Printable(program.unwrap_or("?").as_bytes())),
    }
}

/// The path and what matters most about the event; `--json` has the rest.
fn describe(event: &Event) -> String {
    let payload = &event.payload;
    let arrow = if payload.get("exchange") == Some(&Field::Flag(true)) { "<->" } else { "->" };
    let mut words = Words { event, words: Vec::new() };
    words.words.extend(payload.path.as_ref().map(ToString::to_string));
    words.words.extend(payload.to.as_ref().map(|to| format!("{arrow} {to}")));
    words.particulars();
    words.words.extend(payload.bytes.map(|bytes| count(bytes, "byte")));
    words.value("at", "at @").flags(&["unlinked", "recovered"]);
    if event.outcome != Outcome::Ok {
        words.words.push(event.outcome.name().into());
        let why: Vec<_> = ["rule", "reason"].iter().filter_map(|key| words.text(key)).collect();
        words.value("errno", "");
        words.words.extend((!why.is_empty()).then(|| format!("({})", why.join("; "))));
    }
    words.words.join(" ")
}

struct Words<'a> {
    event: &'a Event,
    words: Vec<String>,
}

impl Words<'_> {
    fn particulars(&mut self) -> &mut Self {
        match &*self.event.kind {
            kind::OPEN if self.text("access").is_some_and(|access| access != "read") => {
                self.value("access", "for ")
            }
            kind::OPEN => self.flags(&["exec"]),
            kind::SYMLINK => self.path("target", "-> "),
            kind::TRUNCATE => self.count("size", "to ", "byte"),
            kind::RENAME => self.flags(&["replaced"]),
            kind::SETATTR => {
                self.mode().value("uid", "uid ").value("gid", "gid ");
                self.flags(&["atime", "mtime", "removed"]).path("xattr", "xattr ")
            }
            kind::IMPORT => self.path("root", "").count("files", "", "file"),
            kind::MOUNT | kind::UNMOUNT => self.path("dir", ""),
            kind::SNAPSHOT => {
                let automatic = self.text("cause").filter(|cause| cause != "manual");
                self.value("id", "").value("label", "");
                self.words.extend(automatic.map(|cause| format!("({cause})")));
                self.flags(&["pinned"])
            }
            kind::PIN if self.is_set("pinned") => self.value("id", ""),
            kind::PIN => self.value("id", "unpinned "),
            kind::ROLLBACK => {
                self.value("ref", "to ").path("paths", "of ").count("changes", "", "change");
                self.value("undo", "undo ")
            }
            _ => self,
        }
    }

    fn text(&self, key: &str) -> Option<String> {
        Some(match self.event.payload.get(key)? {
            Field::Flag(flag) => flag.to_string(),
            Field::Number(number) => number.to_string(),
            Field::Text(text) => text.to_string(),
            Field::Texts(texts) => match texts.as_slice() {
                [] => return None,
                [first, rest @ ..] if rest.len() > 2 => format!("{first} and {} more", rest.len()),
                all => all.join(", "),
            },
        })
    }

    fn is_set(&self, key: &str) -> bool {
        self.event.payload.get(key).is_some_and(|field| *field != Field::Flag(false))
    }

    fn add(&mut self, prefix: &str, text: Option<String>) -> &mut Self {
        self.words.extend(text.map(|text| format!("{prefix}{text}")));
        self
    }

    fn value(&mut self, key: &str, prefix: &str) -> &mut Self {
        self.add(prefix, self.text(key))
    }

    fn path(&mut self, key: &str, prefix: &str) -> &mut Self {
        self.add(prefix, self.text(key).map(|text| RawPath::decode(&text).to_string()))
    }

    fn count(&mut self, key: &str, prefix: &str, noun: &str) -> &mut Self {
        let number = self.text(key).and_then(|text| text.parse().ok());
        self.add(prefix, number.map(|number| count(number, noun)))
    }

    fn mode(&mut self) -> &mut Self {
        match self.event.payload.get("mode") {
            Some(Field::Number(mode)) => self.add("mode ", Some(format!("{:04o}", mode & 0o7777))),
            _ => self.value("mode", "mode "),
        }
    }

    /// Names those of the members that are present and not false.
    fn flags(&mut self, keys: &[&str]) -> &mut Self {
        keys.iter().fold(self, |words, key| words.add(key, words.is_set(key).then(String::new)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Payload;

    fn line(kind: &'static str, outcome: Outcome, payload: Payload) -> String {
        describe(&Event { seq: 1, micros: 0, kind: kind.into(), outcome, payload })
    }

    #[test]
    fn a_line_says_what_matters() {
        let (file, none) = (|| Payload::at("a\n%".into()), Payload::default);
        let moved = Payload { to: Some("b".into()), ..file() };
        let rollback = none().with("ref", "s2").with("changes", 1).with("undo", "s9");
        for (kind, payload, expected) in [
            ("open", file().with("access", "read"), "a\\n%"),
            ("open", file().with("access", "write").with("at", 7), "a\\n% for write at @7"),
            ("write", Payload { bytes: Some(120), ..file() }, "a\\n% 120 bytes"),
            ("rename", moved.clone().with("replaced", false), "a\\n% -> b"),
            ("rename", moved.with("exchange", true), "a\\n% <-> b"),
            ("symlink", file().with("target", "%FF%25"), "a\\n% -> \\xFF%"),
            ("setattr", file().with("mode", 0o100644).with("mtime", "x"), "a\\n% mode 0644 mtime"),
            ("snapshot", none().with("id", "s4").with("cause", "interval"), "s4 (interval)"),
            ("pin", none().with("id", "s4").with("pinned", false), "unpinned s4"),
            ("rollback", rollback, "to s2 1 change undo s9"),
        ] {
            assert_eq!(line(kind, Outcome::Ok, payload), expected);
        }
    }

    #[test]
    fn a_refusal_names_its_errno_and_rule() {
        let payload = Payload::at("a".into()).with("errno", "EROFS").with("rule", "read_only: a");
        assert_eq!(line("unlink", Outcome::Denied, payload), "a denied EROFS (read_only: a)");
    }
}
