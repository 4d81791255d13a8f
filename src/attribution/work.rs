//! Tells which of several open tool calls has started a process, or runs in a thread.

use serde_json::Value;

use crate::audit::Payload;
use crate::process::{self, Startup};

/// Tools that only wait for a subagent, whose own calls do the work.
const DELEGATING: [&str; 6] =
    ["agent", "task", "subagent", "invoke_agent", "spawn_agent", "wait_agent"];
/// In these, harnesses give a call's processes its id.
const ID_VARIABLES: [&str; 2] = ["WARDFS_CALL_ID=", "CODEX_TOOL_CALL_ID="];
const MAX_COMMAND: usize = 1024;

/// What is known of an open tool call.
#[derive(Debug)]
pub struct Work {
    id: Option<String>,
    /// As [`words`] gives it.
    command: Option<String>,
    /// The process that runs it, and the thread as that process numbers it.
    thread: Option<(u32, u32)>,
    pub subagent: Option<String>,
    pub is_delegating: bool,
    /// As a process's start is counted.
    pub since: u64,
}

/// A harness wraps and quotes a command for its shell, which leaves only the words alike.
fn words(command: &str) -> String {
    let bare = command.replace(['\'', '"', '\\'], "");
    let words = bare.split(|c: char| c.is_whitespace() || "\0;(){}".contains(c));
    words.filter(|word| !word.is_empty()).fold(" ".to_owned(), |all, word| all + word + " ")
}

pub fn is_delegating(tool: &str) -> bool {
    DELEGATING.iter().any(|known| known.eq_ignore_ascii_case(tool))
}

impl Work {
    pub fn of(id: Option<&str>, call: &Payload, metadata: &Value, caller: u32) -> Self {
        let (args, subagent) = (call.member("args"), &metadata["subagent"]);
        let command = args["command"].as_str().map(|whole| {
            let start = &whole[..whole.floor_char_boundary(MAX_COMMAND)];
            let known = start.split("[masked]").next().unwrap_or_default();
            // Where it is cut short, its last word may go on.
            if known == whole { words(known) } else { words(known).trim_end().to_owned() }
        });
        let tool = call.text("tool").unwrap_or_default();
        let thread = metadata["thread"].as_u64().and_then(|thread| thread.try_into().ok());
        Self {
            thread: thread.map(|thread| (caller, thread)),
            id: id.map(str::to_owned),
            command: command.filter(|words| !words.trim().is_empty()),
            subagent: subagent["name"].as_str().or(subagent["id"].as_str()).map(str::to_owned),
            // A program's own tools are not a harness's, whatever their names.
            is_delegating: thread.is_none() && is_delegating(tool),
            since: process::ticks_since_boot(),
        }
    }
}

/// Of several calls, leaves those that run in a thread, if any does.
pub fn keep_those_of_thread<T>(calls: &mut Vec<(T, &Work)>, pid: u32, thread: u32) {
    let is_in_process = |(_, work): &(T, &Work)| work.thread.is_some_and(|(own, _)| own == pid);
    if calls.len() > 1
        && calls.iter().any(is_in_process)
        && let Some(thread) = process::id_in_own_namespace(thread)
        && calls.iter().any(|(_, work)| work.thread == Some((pid, thread)))
    {
        calls.retain(|(_, work)| work.thread == Some((pid, thread)));
    }
}

/// The one call that a process was started for, if its environment or its command line shows it.
pub fn starter<'a, T>(process: &Startup, calls: &'a [(T, &Work)]) -> Option<&'a T> {
    let calls = || calls.iter().filter(|(_, work)| work.since <= process.ticks);
    let mut variables = process.environment.split('\0');
    let id = variables.find_map(|it| ID_VARIABLES.iter().find_map(|name| it.strip_prefix(name)));
    if let Some((call, _)) = calls().find(|(_, work)| id.is_some() && work.id.as_deref() == id) {
        return Some(call);
    }
    let line = words(&process.command);
    let commands = calls().filter_map(|(call, work)| Some((call, work.command.as_deref()?)));
    let mut fitting = Vec::from_iter(commands.filter(|(_, command)| line.contains(command)));
    fitting.sort_by_key(|(_, command)| command.len());
    let (call, longest) = fitting.pop()?;
    let is_only_a_part = |(_, other): &(_, &str)| *other != longest && longest.contains(other);
    fitting.iter().all(is_only_a_part).then_some(call)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_process_is_known_by_its_id_or_by_one_command_alone() {
        let commands = ["ls", "ls -l 'a b'", "make", "make", "curl -H token=[masked] x"];
        let works = commands.map(|command| {
            let call = Payload::from(json!({"args": {"command": command}}));
            Work { since: 5, ..Work::of(Some(command), &call, &Value::Null, 1) }
        });
        let calls = Vec::from_iter(works.iter().enumerate());
        let found = |command: &str, environment: &str, ticks| {
            let (command, environment) = (command.to_owned(), environment.to_owned());
            starter(&Startup { command, environment, ticks }, &calls).copied()
        };
        assert_eq!(found("bash\0-c\0{ ls\n}; exit", "", 5), Some(0));
        assert_eq!(found(r#"eval 'ls -l '"'"'a b'"'"'' < /dev/null"#, "", 5), Some(1));
        assert_eq!(found("curl\0-H\0token=abc\0x\0", "", 5), Some(4));
        assert_eq!(found("cc", "A=1\0CODEX_TOOL_CALL_ID=ls\0", 5), Some(0));
        assert_eq!([found("make", "", 5), found("tools", "", 5), found("ls", "", 4)], [None; 3]);
    }
}
