//! The plugins of the harnesses that have no command hooks. Each runs `wardfs hook` itself.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Format, Harness, PATIENCE};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

const HEADING: &str = "// Written by `wardfs hooks install`, which overwrites it.\nconst HOOK = ";
const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// How the line that loads the plugin into DeepSeek Harness begins.
const PATCH_START: &str = "- insert: [{id: wardfs,";

impl Harness {
    /// None for a harness with command hooks.
    pub(super) fn plugin(&self, program: &str) -> Option<String> {
        let own = match self.format {
            Format::Opencode => include_str!("plugins/opencode.js"),
            Format::Dsh => include_str!("plugins/dsh.js"),
            _ => return None,
        };
        let timeout = (PATIENCE.as_secs() + 5) * 1000;
        let hook = json!({"program": program, "harness": self.name, "timeout": timeout});
        Some(format!("{HEADING}{hook};\n\n{}\n{own}", include_str!("plugins/bridge.js")))
    }
}

/// None if the text is not a plugin of wardfs's.
pub fn program_in(plugin: &str) -> Option<String> {
    let line = plugin.lines().find_map(|line| line.strip_prefix("const HOOK = "))?;
    let hook: Value = serde_json::from_str(line.strip_suffix(';')?).ok()?;
    Some(hook["program"].as_str()?.to_owned())
}

pub fn url(path: &Path) -> String {
    format!("file://{}", percent_encode(&RawPath::from(path), ESCAPED_IN_PATHS))
}

pub fn patch_lines(patches: &str) -> usize {
    patches.lines().filter(|line| line.starts_with(PATCH_START)).count()
}

/// A `cordis.patch.yml` that loads this plugin, or none of wardfs's.
pub fn patched(patches: &str, plugin: Option<&Path>) -> Result<String> {
    let own = plugin.map(|plugin| format!("{PATCH_START} name: \"{}\"}}]", url(plugin)));
    let is_there = own.as_ref().is_none_or(|own| patches.lines().any(|line| line == own));
    if is_there && patch_lines(patches) == usize::from(own.is_some()) {
        return Ok(patches.to_owned());
    }
    let bare = |line: &str| line.trim_start_matches('\u{feff}').trim_end().to_owned();
    let is_kept = |line: &&str| !line.starts_with(PATCH_START) && bare(line) != "[]";
    let mut text = String::from_iter(patches.split_inclusive('\n').filter(is_kept));
    let is_content = |line: &String| !(line.trim().is_empty() || line.trim().starts_with('#'));
    let first = text.lines().map(bare).filter(is_content).find(|line| line != "---");
    if first.as_ref().is_some_and(|line| !line.starts_with('-')) {
        return Err(Error::new(Reason::BadConfig, "it is not a list whose items begin with `-`"));
    }
    if let Some(line) = own.or_else(|| first.is_none().then(|| "[]".into())) {
        text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
        text.extend([&line, "\n"]);
    }
    Ok(text)
}
