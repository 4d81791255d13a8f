//! Checks contracts. It reads through [`Files`] and runs commands through [`Shell`], so the same
//! checks serve a plain root, a state of a workspace and the state that a sync would leave.

mod dotenv;
pub mod dry_run;
mod entries;
mod files;
mod hiding;
mod host;
pub mod junit;
mod locate;
mod memo;
mod paths;
mod plain;
mod programs;
pub mod proposal;
mod secrets;
mod shell;
mod stored;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeSet;
use std::fmt::Display;

pub use self::files::Files;
pub use self::hiding::HiddenKeys;
pub use self::plain::Plain;
pub use self::secrets::Secrets;
pub use self::shell::{Confined, Ran, Shell};
pub use self::stored::{StoredFiles, counts};
pub use self::verdict::verdict;

use crate::api::{Environment, Finding};
use crate::audit::mask;
use crate::config::contract::{Item, Need};
use crate::error::Result;
use crate::path::{Printable, RawPath};
use crate::text::clip_bytes;
use crate::view::View;

/// The most of a file's or a command's text that a finding repeats.
const MOST_QUOTED: usize = 120;

pub struct Checker<'a> {
    /// The workspace.
    pub files: &'a mut dyn Files,
    /// Everything else.
    pub host: Plain,
    pub root: Option<&'a RawPath>,
    pub view: &'a View,
    /// The caches that have had their least number of files.
    pub warm: &'a BTreeSet<String>,
    /// Without them, only what files can tell is checked.
    pub surroundings: Option<Surroundings<'a>>,
}

/// What an agent would run in.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub shell: &'a dyn Shell,
    pub env: &'a Environment,
    pub secrets: &'a Secrets,
}

/// What checking one item found.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    pub item: String,
    pub violations: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The paths in the workspace that the result depends on.
    pub paths: Vec<RawPath>,
    /// Whether it depends on anything else.
    pub is_external: bool,
    /// Whether it does not hold, be that a violation or a warning.
    pub is_lacking: bool,
    /// For a cache that has its least number of files, what to remember that by.
    pub warm: Option<String>,
    /// For a toolchain, the program and its version.
    pub tool: Option<String>,
    /// Where its path leads, if that is to something outside the workspace.
    pub outside: Option<RawPath>,
}

/// One item's check, under way.
struct Check<'a, 'b> {
    with: &'a mut Checker<'b>,
    item: &'a Item,
    result: Checked,
    /// Where the findings that follow are.
    at: Option<RawPath>,
}

impl Checker<'_> {
    /// Fails only if a command cannot be started in the sandbox.
    pub fn check_all(&mut self, items: &[&Item]) -> Result<Vec<Checked>> {
        items.iter().map(|item| self.check(item)).collect()
    }

    fn check(&mut self, item: &Item) -> Result<Checked> {
        let result = Checked { item: item.key.clone(), ..Checked::default() };
        let mut check = Check { with: self, item, result, at: item.need.path().cloned() };
        check.run()?;
        let mut result = check.result;
        result.is_lacking |= !result.violations.is_empty();
        if item.is_optional {
            result.warnings.append(&mut result.violations);
        }
        Ok(result)
    }
}

impl Check<'_, '_> {
    fn run(&mut self) -> Result<()> {
        let item = self.item;
        if let Some(path) = item.need.path()
            && let Err(error) = self.paths(path)
        {
            self.violation("", "something readable", error.cause(), "check the path and its disk");
        }
        self.result.is_external |= item.need.path().is_none() || item.health.is_some();
        let Some(around) = self.with.surroundings else { return Ok(()) };
        match &item.need {
            Need::Toolchain(toolchain) => self.toolchain(toolchain, around)?,
            Need::Host(host) => self.host(host, around)?,
            Need::Pin(pin) => self.pin(pin, around.secrets),
            Need::File(file) => self.writable_on_host(file, around.shell)?,
            Need::Index(_) | Need::Cache(_) => {}
        }
        item.health.as_ref().map_or(Ok(()), |health| self.probe(health, around.shell))
    }

    /// `setting` is the key within the item, if it is about one.
    fn finding(
        &self,
        setting: &str,
        expected: impl Display,
        found: impl Display,
        fix: &str,
    ) -> Finding {
        let item = self.item.key.clone();
        let text = |text: &dyn Display| Printable(mask(&text.to_string()).as_bytes()).to_string();
        Finding {
            key: if setting.is_empty() { item.clone() } else { format!("{item}.{setting}") },
            item,
            expected: text(&expected),
            found: text(&found),
            fix: text(&fix),
            path: self.at.clone(),
        }
    }

    fn violation(&mut self, setting: &str, expected: impl Display, found: impl Display, fix: &str) {
        let can_rebuild = self.item.rebuild.is_some() && setting != "allow-symlink";
        let fix = if can_rebuild { "run `wardfs check --rebuild`" } else { fix };
        let finding = self.finding(setting, expected, found, fix);
        self.result.violations.push(finding);
    }
}

/// Masked before it is cut, since half a secret would not be recognised.
pub fn excerpt(text: &str) -> String {
    clip_bytes(&mask(text), MOST_QUOTED)
}

/// Whether the item can be checked with no sandbox and no environment.
pub fn needs_only_files(item: &Item) -> bool {
    let asks_sandbox = matches!(&item.need, Need::File(file) if file.writable.is_some());
    item.need.path().is_some() && item.health.is_none() && !asks_sandbox
}

pub fn failed_rebuild(item: &Item, how: &str) -> Finding {
    Finding {
        key: format!("{}.rebuild", item.key),
        item: item.key.clone(),
        expected: "its command to succeed".into(),
        found: Printable(how.as_bytes()).to_string(),
        fix: "mend the command".into(),
        path: item.need.path().cloned(),
    }
}
