//! The agent harnesses: how each reports to its hooks, and how those are turned on.

mod adapters;
mod clip;
mod input;
mod install;
mod launch;
mod plugin;
mod settings;
#[cfg(test)]
mod tests;
mod transcript;

use std::time::Duration;

pub use self::adapters::ALL;
pub use self::input::Input;
pub use self::install::{Installed, Scope, Setup};
pub use self::launch::Launch;

use self::transcript::Transcript;
use crate::error::{Error, Reason, Result};
use crate::path::Printable;

/// After this a hook gives up, and lets the agent go on.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// All that is particular to one harness.
pub struct Harness {
    pub name: &'static str,
    pub title: &'static str,
    programs: &'static [&'static str],
    /// The variable that moves the user's settings, their place in the home directory without it,
    /// and the file under either.
    user_file: (&'static str, &'static str, &'static str),
    /// The first is written, unless another has the hooks.
    project_files: &'static [&'static str],
    format: Format,
    events: &'static [Event],
    transcript: Option<Transcript>,
    /// What the user must know or do after installing.
    pub afterword: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Claude,
    Codex,
    Gemini,
    Cursor,
    Opencode,
    Dsh,
}

/// Its name, what it stands for, and whether the model hears the answer.
type Event = (&'static str, Kind, bool);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    SessionStart,
    Prompt,
    ToolCall,
    ToolResult,
    CallsOver,
    ModelCall,
    SubagentStart,
    TurnEnd,
    SessionEnd,
}

impl Harness {
    pub fn named(name: &str) -> Result<&'static Self> {
        ALL.into_iter().find(|harness| harness.name == name).ok_or_else(|| {
            let cause = format!("there is no harness named `{}`", Printable(name.as_bytes()));
            let names = ALL.map(|harness| harness.name).join(", ");
            Error::new(Reason::BadUsage, cause).hint(format!("give one of {names}"))
        })
    }

    /// Whether a hook can supply the directory that it works in.
    pub fn has_worktrees(&self) -> bool {
        self.format == Format::Claude
    }
}

pub const WORKTREE_CREATE: &str = "WorktreeCreate";
pub const WORKTREE_REMOVE: &str = "WorktreeRemove";
