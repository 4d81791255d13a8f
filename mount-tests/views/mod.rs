//! No name, link, rename or snapshot gets around a view, and each refusal is an event.

mod hidden;
mod read_only;
mod rules;

use std::fmt::Debug;
use std::{env, io, process};

use nix::errno::Errno;

use crate::harness::{Event, Sandbox, assert_errno};

/// Asserts that `attempt` fails, and that the last refusal it records has this rule and process.
#[track_caller]
fn assert_refused<T: Debug, E: Into<io::Error>>(
    ward: &Sandbox,
    errno: Errno,
    rule: &str,
    attempt: impl FnOnce() -> Result<T, E>,
) -> Event {
    let mut result = None;
    let events = ward.events_of(|| result = Some(attempt()));
    assert_errno(result.unwrap(), errno);
    let refusal = events.into_iter().rfind(|event| event.outcome == "denied");
    let refusal = refusal.expect("the refusal has no event");
    assert_eq!((refusal.text("errno"), refusal.text("rule")), (&*format!("{errno:?}"), rule));
    assert_eq!(refusal.actor.pid, process::id());
    assert_eq!(refusal.actor.exe.as_deref(), env::current_exe().unwrap().to_str());
    refusal
}
