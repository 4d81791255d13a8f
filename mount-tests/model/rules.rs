//! The reference's view. It knows the patterns `/a/b`, `name` and `*.ext`, each with or without `!`.

use serde::{Deserialize, Serialize};

use super::step::{is_within, prefixes, split};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub hidden: Vec<String>,
    pub read_only: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_write: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Writable,
    ReadOnly,
    Hidden,
}

impl Rules {
    pub fn class(&self, path: &str) -> Class {
        let is_writable = self.read_write.as_ref().is_none_or(|list| covers(list, path));
        if covers(&self.hidden, path) {
            Class::Hidden
        } else if covers(&self.read_only, path) || !is_writable {
            Class::ReadOnly
        } else {
            Class::Writable
        }
    }

    pub fn leads_to_protected(&self, dir: &str) -> bool {
        let mut paths =
            self.hidden.iter().chain(&self.read_only).filter_map(|rule| rule.strip_prefix('/'));
        paths.any(|path| path != dir && is_within(path, dir))
    }

    /// Whether a missing directory may be made, because a writable path lies beneath it.
    pub fn leads_to_writable(&self, dir: &str) -> bool {
        let mut paths = self.read_write.iter().flatten().filter_map(|rule| rule.strip_prefix('/'));
        paths.any(|path| is_within(path, dir)) && !covers(&self.read_only, dir)
    }
}

/// The deepest match decides, and of those the last.
fn covers(list: &[String], path: &str) -> bool {
    let verdicts = prefixes(path).filter_map(|path| {
        let rule = list.iter().rfind(|rule| matches(rule.trim_start_matches('!'), path))?;
        Some(!rule.starts_with('!'))
    });
    verdicts.last().unwrap_or(false)
}

fn matches(pattern: &str, path: &str) -> bool {
    match pattern.split_at(1) {
        ("/", whole) => path == whole,
        ("*", ending) => path.ends_with(ending),
        _ => split(path).1 == pattern,
    }
}
