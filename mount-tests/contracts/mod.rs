//! Contracts: the gate, drift, recovery, secrets and `check --dry-run`.

mod caches;
mod counting;
mod drift;
mod dry_run;
mod examples;
mod gate;
mod secrets;
mod silent;

use std::fs;

use crate::harness::{Outcome, Sandbox};

/// Fills `index` with three entries.
const INDEX: &str = "mkdir -p index; for n in 1 2 3; do echo $n > index/$n; done";
const NEEDS_INDEX: &str = "required-indexes: [{path: index, min-entries: 3}]";
/// For scripts: `call CMD…` reports a tool call around a command, and `until_true` waits for one.
const HELPERS: &str = r#"
call() {
    echo '{"type": "tool_call", "payload": {"tool": "shell"}}' | wardfs record > /dev/null
    "$@"
    echo '{"type": "tool_result"}' | wardfs record > /dev/null
}
until_true() { until "$@"; do sleep 0.02; done; }
"#;

impl Sandbox {
    /// A root that `seed` has filled, with these keys in its `wardfs.yaml`, and no workspace yet.
    #[track_caller]
    fn under_contract(keys: &str, seed: &str) -> Self {
        let sandbox = Self::new();
        sandbox.declare(keys);
        sandbox.sh_in(&sandbox.root, seed);
        sandbox
    }

    fn declare(&self, keys: &str) {
        fs::write(self.root.join("wardfs.yaml"), format!("workspace: {{name: demo, {keys}}}"))
            .unwrap();
    }

    /// Runs a script as the agent.
    fn agent(&self, script: &str) -> Outcome {
        self.try_run(&["run", "--", "bash", "-ec", &format!("{HELPERS}{script}")])
    }

    /// A member of each event of a type.
    #[track_caller]
    fn each(&self, kind: &str, member: &str) -> Vec<String> {
        self.events(&["--type", kind]).iter().map(|event| event.text(member).to_owned()).collect()
    }
}

impl Outcome {
    /// Asserts the exit status, and that standard error has each of the words.
    #[track_caller]
    fn complains(&self, code: i32, words: &[&str]) -> String {
        assert!(words.iter().all(|word| self.stderr.contains(word)), "expected {words:?}: {self}");
        self.exits(code)
    }
}
