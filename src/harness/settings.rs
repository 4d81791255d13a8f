//! Adds and removes hooks in a harness's JSON settings, and leaves every other byte alone.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};

use super::{Format, Harness, Kind, PATIENCE, WORKTREE_CREATE, WORKTREE_REMOVE};
use crate::error::{Error, Reason, Result};

const BOM: &str = "\u{feff}";
/// Codex allows no more.
const SECONDS_AT_SESSION_END: u64 = 3;
const SECONDS_TO_MOUNT: u64 = 600;

/// A hook, as it is or should be in the settings.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub event: String,
    pub command: String,
}

impl Harness {
    pub(super) fn entries(&self, program: &str, with_worktrees: bool) -> Vec<Entry> {
        let program = shlex::try_quote(program).unwrap_or_default();
        // Gemini refuses the tool call if the program is missing.
        let ending = if self.format == Format::Gemini { " || true" } else { "" };
        let command = format!("{program} hook {}{ending}", self.name);
        let worktrees = [WORKTREE_CREATE, WORKTREE_REMOVE].into_iter().filter(|_| with_worktrees);
        let events = self.events.iter().map(|(name, ..)| *name).chain(worktrees);
        events.map(|event| Entry { event: event.into(), command: command.clone() }).collect()
    }

    /// In the harness's own unit.
    pub(super) fn timeout(&self, event: &str) -> u64 {
        let seconds = match self.events.iter().find(|(name, ..)| *name == event) {
            Some((_, Kind::SessionEnd, _)) => SECONDS_AT_SESSION_END,
            Some(_) => PATIENCE.as_secs() + 5,
            None => SECONDS_TO_MOUNT,
        };
        if self.format == Format::Gemini { seconds * 1000 } else { seconds }
    }

    /// The program of a command that runs this harness's hook. One that does more is the user's own.
    pub(super) fn program_in(&self, command: &str) -> Option<String> {
        let words = shlex::split(command)?;
        let [program, verb, name, rest @ ..] = &words[..] else { return None };
        let is_plain = rest.is_empty() || rest == ["||", "true"];
        let is_wardfs = Path::new(program).file_name()?.to_str()?.starts_with("wardfs");
        (is_wardfs && is_plain && verb == "hook" && name == self.name).then(|| program.clone())
    }
}

pub struct Settings<'a> {
    harness: &'a Harness,
    root: CstRootNode,
    top: CstObject,
    has_bom: bool,
}

fn unusable(why: impl Into<String>) -> Error {
    Error::new(Reason::BadConfig, why)
}

fn object<const N: usize>(members: [(&str, CstInputValue); N]) -> CstInputValue {
    CstInputValue::Object(members.map(|(key, value)| (key.to_owned(), value)).into())
}

impl<'a> Settings<'a> {
    pub fn parse(harness: &'a Harness, text: &str) -> Result<Self> {
        let json = text.trim_start_matches(BOM);
        let json = if json.trim().is_empty() { "{}\n" } else { json };
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        let root = CstRootNode::parse(json, &options).map_err(|e| unusable(e.to_string()))?;
        let top = root.object_value_or_create().ok_or_else(|| unusable("it is not an object"))?;
        Ok(Self { harness, root, top, has_bom: text.starts_with(BOM) })
    }

    pub fn text(&self) -> String {
        format!("{}{}", if self.has_bom { BOM } else { "" }, self.root)
    }

    fn own(&self) -> Vec<(Entry, CstNode)> {
        let mut found = Vec::new();
        for property in self.top.object_value("hooks").iter().flat_map(CstObject::properties) {
            let Some((event, listed)) = property.decoded_name().zip(property.array_value()) else {
                continue;
            };
            let inner = |node: CstNode| {
                let group = node.as_object().and_then(|group| group.array_value("hooks"));
                group.map_or_else(|| vec![node], |hooks| hooks.elements())
            };
            for node in listed.elements().into_iter().flat_map(inner) {
                let command = || {
                    let value = node.as_object()?.get("command")?.value()?;
                    value.as_string_lit()?.decoded_value().ok()
                };
                if let Some(command) = command().filter(|it| self.harness.program_in(it).is_some())
                {
                    found.push((Entry { event: event.clone(), command }, node));
                }
            }
        }
        found
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.own().into_iter().map(|(entry, _)| entry).collect()
    }

    /// Makes these the only hooks of wardfs. Those that are there already keep their place.
    pub fn set(&self, mut wanted: Vec<Entry>) -> Result<()> {
        for (entry, node) in self.own() {
            match wanted.iter().position(|wanted| *wanted == entry) {
                Some(index) => drop(wanted.remove(index)),
                None => remove_with_husks(node),
            }
        }
        wanted.into_iter().try_for_each(|entry| self.add(entry))
    }

    fn add(&self, Entry { event, command }: Entry) -> Result<()> {
        let (command, timeout) = (command.into(), self.harness.timeout(&event).into());
        let hook = if self.harness.format == Format::Cursor {
            if self.top.get("version").is_none() {
                self.top.insert(0, "version", 1.into());
            }
            object([("command", command), ("timeout", timeout)])
        } else {
            let hook =
                object([("type", "command".into()), ("command", command), ("timeout", timeout)]);
            object([("hooks", CstInputValue::Array(vec![hook]))])
        };
        // The harness would read only the last.
        let names = self.top.properties().into_iter().filter_map(|it| it.decoded_name());
        if names.filter(|name| name == "hooks").count() > 1 {
            return Err(unusable("it has `hooks` twice"));
        }
        let hooks = self.top.object_value_or_create("hooks");
        let hooks = hooks.ok_or_else(|| unusable("its `hooks` is not an object"))?;
        let listed = hooks.array_value_or_create(&event);
        listed.ok_or_else(|| unusable(format!("its `hooks.{event}` is not a list")))?.append(hook);
        Ok(())
    }
}

/// Also removes the group, the event and `hooks` itself, as far as this leaves them with nothing,
/// not even a comment.
fn remove_with_husks(hook: CstNode) {
    let is_listed = |node: &CstNode| node.parent().is_some_and(|above| above.is_array());
    let (mut node, mut husk) = (hook.clone(), hook);
    while let Some(holder) = node.parent() {
        let is_top = holder.parent().is_none_or(|above| above.is_root());
        let holder = CstNode::from(holder);
        // A group is nothing without its hooks, whatever its matcher.
        let has_others = !is_listed(&holder)
            && holder.as_object_prop().is_none()
            && holder.children_exclude_trivia_and_tokens().len() > 1;
        if is_top || has_others || holder.children().iter().any(CstNode::is_comment) {
            break;
        }
        let is_in_group = holder.parent().is_some_and(|above| is_listed(&above.into()));
        if is_listed(&holder) || holder.as_object_prop().is_some() && !is_in_group {
            husk = holder.clone();
        }
        node = holder;
    }
    husk.remove();
}
