//! An event in a few words. They hold users' text as it is, for each output to escape its way.

use serde_json::Value;

use crate::audit::{Actor, Event, Field, Linked, Outcome, kind, told};
use crate::path::{Printable, RawPath};
use crate::text::{clip, count};

const MOST_CHARACTERS: usize = 160;
/// The names of members that add nothing to what they hold.
const WRAPPERS: [&str; 10] =
    ["text", "prompt", "plan", "args", "input", "command", "path", "output", "result", "error"];

/// What a caller's event says, apart from its tool: its one text, or else its JSON.
pub fn said(event: &Event) -> String {
    let mut value = serde_json::to_value(event.payload.printed()).unwrap_or_default();
    loop {
        value = match value {
            Value::String(text) => return text,
            Value::Object(mut members) => {
                members.retain(|key, _| {
                    !["tool", "call_id", "tool_call_id", "tool_use_id"].contains(&&**key)
                });
                if members.len() > 1 {
                    return Value::Object(members).to_string();
                }
                match members.into_iter().next() {
                    None => return String::new(),
                    Some((key, only)) if WRAPPERS.contains(&&*key) => only,
                    Some((key, Value::String(only))) => return format!("{key}: {only}"),
                    Some((key, only)) => return format!("{key}: {only}"),
                }
            }
            other => return other.to_string(),
        };
    }
}

/// Names the author of an event that is shown among those of the agent `usual`.
pub fn credited(text: String, linked: &Linked, usual: &str) -> String {
    let agent = &linked.origin.actor.agent;
    if agent == usual { text } else { format!("(by {agent}) {text}") }
}

pub fn process(actor: &Actor) -> String {
    let program = actor.exe.as_deref().and_then(|exe| exe.rsplit('/').next());
    match (program, actor.pid) {
        (None, 0) => "-".into(),
        (program, pid) => format!("{}[{pid}]", Printable(program.unwrap_or("?").as_bytes())),
    }
}

/// The path and what matters most about the event; `--json` has the rest.
pub fn describe(linked: &Linked) -> String {
    describe_within(linked, MOST_CHARACTERS)
}

pub fn describe_at_length(linked: &Linked) -> String {
    describe_within(linked, 2000)
}

fn describe_within(Linked { event, origin, .. }: &Linked, most: usize) -> String {
    if kind::ALL.contains(&&*event.kind) {
        let is_tasks = [kind::TASK_START, kind::TASK_END].contains(&&*event.kind);
        let words = [origin.task_id.clone().filter(|_| is_tasks), Some(describe_own(event))];
        return Vec::from_iter(words.into_iter().flatten().filter(|it| !it.is_empty())).join(" ");
    }
    let corrected = origin.parent_seq().filter(|_| event.kind == told::CORRECTION);
    let words = [
        corrected.map(|seq| format!("of event {seq}:")),
        event.payload.text("tool").map(|tool| clip(tool, MOST_CHARACTERS)),
        (event.outcome != Outcome::Ok).then(|| event.outcome.name().into()),
        Some(clip(&said(event), most)).filter(|said| !said.is_empty()),
        event
            .metadata
            .as_ref()
            .filter(|_| event.kind == told::MODEL_CALL)
            .map(|it| clip(it.as_str(), most)),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

fn describe_own(event: &Event) -> String {
    let payload = &event.payload;
    let arrow = if payload.get("exchange") == Some(&Field::Flag(true)) { "<->" } else { "->" };
    let mut words = Words { event, words: Vec::new() };
    words.words.extend(payload.path.as_ref().map(ToString::to_string));
    words.words.extend(payload.to.as_ref().map(|to| format!("{arrow} {to}")));
    words.particulars();
    words.words.extend(payload.bytes.map(|bytes| count(bytes, "byte")));
    words.value("at", "at @").flags(&["unlinked", "temporary", "recovered"]);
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
            kind::SYMLINK | kind::LOOKUP => self.path("target", "-> "),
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
            kind::RESUME => {
                self.value("from", "from ").value("next_step", "at step ").flags(&["degraded"])
            }
            kind::TASK_END => self.value("status", "status "),
            kind::VIEW => self.value("added", "added ").value("removed", "removed "),
            kind::APPROVE | kind::DENY => self
                .value("approval", "")
                .value("agent", "for ")
                .value("by", "by ")
                .flags(&["always"]),
            kind::DRIFT => self
                .value("key", "")
                .value("expected", "expected ")
                .value("found", "found ")
                .value("action", "then "),
            kind::GREEN => self.value("snapshot", ""),
            kind::CACHE => self.value("action", "").path("paths", "").value("fork", "from "),
            kind::HANDOVER => {
                self.value("approvals", "").value("giver", "from ").value("taker", "to ")
            }
            kind::REQUEST => self.value("call", ""),
            kind::PIN if self.is_set("pinned") => self.value("id", ""),
            kind::PIN => self.value("id", "unpinned "),
            kind::ROLLBACK => {
                self.value("ref", "to ").path("paths", "of ").count("changes", "", "change");
                self.value("undo", "undo ")
            }
            kind::CHECK | kind::RECOVER => {
                self.value("status", "").value("when", "at ").value("violations", "violating ");
                self.path("restored", "restored ").flags(&["drifted"])
            }
            kind::TASK_START | kind::LIST => self,
            kind if kind::CHANGES.contains(&kind) => self,
            _ => self.members(),
        }
    }

    /// Each of the other members with its name, but for those that every type shows.
    fn members(&mut self) -> &mut Self {
        let (event, shown) = (self.event, ["at", "errno", "rule", "reason"]);
        let is_shown =
            |key: &str| key == "at" || (event.outcome != Outcome::Ok && shown.contains(&key));
        let keys = event.payload.more.iter().map(|(key, _)| key).filter(|key| !is_shown(key));
        keys.fold(self, |words, key| words.value(key, &format!("{key}=")))
    }

    fn text(&self, key: &str) -> Option<String> {
        Some(match self.event.payload.get(key)? {
            Field::Flag(flag) => flag.to_string(),
            Field::Number(number) => number.to_string(),
            Field::Text(text) => text.to_string(),
            Field::Json(json) => clip(json.as_str(), MOST_CHARACTERS),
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
        describe_own(&Event::new(1, 0, kind, outcome, payload))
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
            ("sync", none().with("changes", 2).with("undo", "s9"), "changes=2 undo=s9"),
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
