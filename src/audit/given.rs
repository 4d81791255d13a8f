//! The lines that callers hand to `record`: checked, masked and made canonical.

use serde_json::{Map, Value};

use super::canonical::{Canonical, quote_big_integers};
use super::event::{Outcome, Payload};
use super::exported::{Unambiguous, parse_line};
use super::json::FIRST_INEXACT;
use super::kind;
use super::mask::names_secret;
use crate::error::{Error, Reason, Result};
use crate::path::Printable;

/// What one batch may hold. One line may fill it.
pub const MAX_BATCH_BYTES: usize = 16 << 20;
pub const MAX_BATCH_EVENTS: usize = 100_000;
const MAX_DEPTH: usize = 64;
const MAX_NAME_BYTES: usize = 255;
const MEMBERS: &str = "type, payload, metadata, actor, task_id, step, parent_event_id and outcome";

/// Replaces the secrets in a text, if it has any.
pub type Masker<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Given {
    pub kind: String,
    pub outcome: Outcome,
    pub payload: Payload,
    pub metadata: Option<Canonical>,
    pub agent: Option<String>,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    pub parent: Option<Parent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parent {
    /// An `event_id` or a seq.
    Named(String),
    /// So many events earlier in the batch.
    Back(u64),
}

pub fn bad_line(cause: impl Into<String>) -> Error {
    Error::new(Reason::BadUsage, cause)
}

impl Given {
    /// None for a blank line.
    pub fn parse(line: &str, mask: Masker) -> Result<Option<Self>> {
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        if line.is_empty() {
            return Ok(None);
        }
        let parsed = parse_line(&quote_big_integers(line.as_bytes()));
        let Unambiguous(mut event) = parsed.map_err(|error| bad_line(error.cause()))?;
        hide_secrets(&mut event, mask, 0)?;
        let Value::Object(members) = event else {
            return Err(bad_line(r#"it is not a JSON object such as {"type":"prompt"}"#));
        };
        Self::of(members).map(Some)
    }

    fn of(mut members: Map<String, Value>) -> Result<Self> {
        let mut take = |key: &str| members.remove(key).filter(|value| !value.is_null());
        let kind = check_kind(name("type", take("type"))?)?;
        let payload = take("payload").map(Payload::from).unwrap_or_default();
        let metadata = match take("metadata") {
            Some(metadata) if !metadata.is_object() => {
                return Err(bad_line("its metadata is not an object"));
            }
            metadata => metadata.as_ref().and_then(Canonical::unless_empty),
        };
        let agent = match take("actor") {
            // The rest of an actor is what wardfs itself sees of the process.
            Some(Value::Object(mut actor)) => Some(actor.remove("agent").unwrap_or_default()),
            actor => actor,
        };
        let (agent, task_id) = (name("actor", agent)?, name("task_id", take("task_id"))?);
        let step = take("step").map(|step| {
            let step = step.as_u64().filter(|&step| step < FIRST_INEXACT / 2);
            step.ok_or_else(|| bad_line("its step is not a whole number from 0 up"))
        });
        let parent = take("parent_event_id").map(|parent| match (parent.as_i64(), parent) {
            (Some(back @ ..0), _) => Parent::Back(back.unsigned_abs()),
            (_, Value::String(id)) => Parent::Named(id),
            (_, other) => Parent::Named(other.to_string()),
        });
        let outcome = match take("outcome").map(serde_json::from_value) {
            Some(given) => {
                given.map_err(|_| bad_line("its outcome is not ok, denied or failed"))?
            }
            None if reports_error(&payload) => Outcome::Failed,
            None => Outcome::Ok,
        };
        if let Some(key) = members.keys().next() {
            let key = Printable(&key.as_bytes()[..key.floor_char_boundary(40)]);
            return Err(bad_line(format!(
                "it has the member `{key}`, which belongs in payload or metadata: a line has only {MEMBERS}"
            )));
        }
        let step = step.transpose()?;
        Ok(Self { kind, outcome, payload, metadata, agent, task_id, step, parent })
    }
}

fn reports_error(payload: &Payload) -> bool {
    let error = payload.member("error");
    payload.is_set("is_error") || !(error.is_null() || error == false || error == "")
}

fn name(member: &str, value: Option<Value>) -> Result<Option<String>> {
    match value {
        None => Ok(None),
        Some(Value::String(name)) if (1..=MAX_NAME_BYTES).contains(&name.len()) => Ok(Some(name)),
        Some(_) => {
            Err(bad_line(format!("its {member} is not a name of 1 to {MAX_NAME_BYTES} bytes")))
        }
    }
}

fn check_kind(kind: Option<String>) -> Result<String> {
    let kind = kind.ok_or_else(|| bad_line("it has no type"))?;
    if !kind.chars().all(|c| c.is_alphanumeric() || "._-:/".contains(c)) {
        return Err(bad_line("its type may hold only letters, digits and ._-:/"));
    }
    if kind::ALL.iter().any(|own| own.eq_ignore_ascii_case(&kind)) {
        return Err(bad_line(format!("only wardfs records the type `{kind}`")));
    }
    Ok(kind)
}

fn hide_secrets(value: &mut Value, mask: Masker, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(bad_line(format!("it nests deeper than {MAX_DEPTH} levels")));
    }
    match value {
        Value::String(text) => mask(text).into_iter().for_each(|masked| *text = masked),
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| hide_secrets(item, mask, depth + 1))?;
        }
        Value::Object(members) => {
            let mut renamed = Vec::new();
            for (key, member) in members.iter_mut() {
                if member.as_str().is_some_and(|text| !text.is_empty()) && names_secret(key) {
                    *member = "[masked]".into();
                }
                hide_secrets(member, mask, depth + 1)?;
                renamed.extend(mask(key).map(|masked| (key.clone(), masked)));
            }
            for (index, (key, masked)) in renamed.into_iter().enumerate() {
                let member = members.remove(&key).unwrap_or_default();
                let is_taken = members.contains_key(&masked);
                members.insert(if is_taken { format!("{masked}{index}") } else { masked }, member);
            }
        }
        _ => {}
    }
    Ok(())
}
