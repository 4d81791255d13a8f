//! Harnesses' hooks.

mod faults;
mod installing;
mod real;
mod steps;
mod telling;

use crate::harness::Sandbox;

/// Scripts play Claude Code. `tell EVENT [MEMBERS]` runs the hook, `begin ID COMMAND` and `end ID`
/// report a shell call, and `call ID COMMAND` also runs it. `$who` holds a subagent's members.
const PRELUDE: &str = r#"
has() { local got; got=$(cat); [[ $got == *"$1"* ]] || { echo "no $1 in: $got" >&2; return 1; }; }
quiet() { local got; got=$("$@" 2>&1); [[ -z $got ]] || { echo "$* said: $got" >&2; return 1; }; }
event() { echo '{"session_id": "'${session-s1}'", "cwd": "'$PWD'", '${who-}'"hook_event_name": "'$1'"'"${2:+, $2}}"; }
tell() { event "$@" | wardfs hook claude; }
begin() { tell PreToolUse '"tool_name": "'${3-Bash}'", "tool_use_id": "'$1'", "tool_input": {"command": "'"$2"'"}'; }
end() { tell PostToolUse '"tool_name": "Bash", "tool_use_id": "'$1'", "tool_response": "done"'; }
call() { begin "$1" "$2"; sh -c "$2" 2> /dev/null || true; end "$1"; }
"#;

impl Sandbox {
    /// Runs a script in the mount, as a harness that lives as long as the test.
    #[track_caller]
    fn harness(&self, script: &str) -> String {
        self.sh(&format!("{PRELUDE}{script}"))
    }

    /// The type and the outcome of each event of these types.
    #[track_caller]
    fn outline(&self, kinds: &str) -> String {
        let events = self.events(&["--type", kinds]).into_iter();
        let told = events.map(|it| format!("{}:{}", it.kind, it.outcome).replace(":ok", ""));
        Vec::from_iter(told).join(" ")
    }
}
