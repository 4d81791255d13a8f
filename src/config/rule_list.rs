//! One list of patterns, each with the line that it stands on.

use std::path::Path;

use super::keys::{Field, Section};
use super::values::quoted;
use super::yaml::Place;
use crate::error::{Error, Result};
use crate::view::pattern::{Part, Pattern, refuse};

/// In one workspace.
pub const MAX_PATTERNS: usize = 1000;

pub struct RuleList {
    key: &'static str,
    /// Whether an exception beneath a matched directory has no effect.
    seals_directories: bool,
    pub rules: Vec<Rule>,
}

pub struct Rule {
    pub text: String,
    pub place: Place,
    pub pattern: Pattern,
}

impl RuleList {
    pub fn read(
        section: &Section,
        key: &'static str,
        seals_directories: bool,
        room: &mut usize,
    ) -> Result<Self> {
        let mut rules = Vec::new();
        for item in section.read(key, Field::list)?.into_iter().flatten() {
            *room = room.checked_sub(1).ok_or_else(|| {
                let cause = format!("a workspace has more than {MAX_PATTERNS} patterns");
                item.place.error(cause).hint("name directories, or use wildcards")
            })?;
            rules.push(Rule::read(item)?);
        }
        Ok(Self { key, seals_directories, rules })
    }

    pub fn texts(&self) -> Vec<String> {
        self.rules.iter().map(|rule| rule.text.clone()).collect()
    }

    pub fn positive(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| !rule.pattern.negated)
    }

    pub fn exceptions(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.pattern.negated)
    }

    /// A rule that is sure to take in all that `parts` stand for, whatever the exceptions other
    /// than `asking` say.
    fn covering(&self, parts: &[Part], are_dirs: bool, asking: &Rule) -> Option<&Rule> {
        let near = |rule: &&Rule| !std::ptr::eq(*rule, asking) && rule.pattern.may_touch(parts);
        let cover = self.positive().find(|rule| rule.pattern.covers(parts, are_dirs))?;
        let lifts =
            |rule: &Rule| !self.seals_directories || rule.pattern.may_coincide(&cover.pattern);
        (!self.exceptions().filter(near).any(lifts)).then_some(cover)
    }

    pub fn check_beneath(&self, stricter: &Self) -> Result<()> {
        // A child may tighten what its parent allows.
        for rule in self.positive().filter(|rule| !rule.place.is_inherited) {
            if let Some(cover) =
                stricter.covering(&rule.pattern.parts, rule.pattern.dirs_only, rule)
            {
                let problem = format!(
                    "under `{}` has no effect, because {} is stricter",
                    self.key,
                    stricter.cite(cover)
                );
                let remedy = if stricter.seals_directories {
                    "narrow that rule"
                } else {
                    "add a `!` exception there"
                };
                return Err(rule.error(&problem).hint(format!("remove it, or {remedy}")));
            }
        }
        Ok(())
    }

    pub fn check_sealed(&self, instead_of_top: &str) -> Result<()> {
        if let Some(rule) = self.positive().find(|rule| rule.pattern.parts.is_empty()) {
            let problem = format!("under `{}` is the whole workspace", self.key);
            return Err(rule.error(&problem).hint(instead_of_top));
        }
        for rule in self.exceptions() {
            let ([parent @ .., Part::AnyDepth, _] | [parent @ .., _]) = &rule.pattern.parts[..]
            else {
                continue;
            };
            if let Some(cover) = self.covering(parent, true, rule) {
                let problem = format!(
                    "has no effect, because {} takes in a directory above it",
                    self.cite(cover)
                );
                let dir = cover.text.trim_end_matches(['*', '/']);
                let contents =
                    if cover.text.ends_with('*') { "dir/*".into() } else { format!("{dir}/*") };
                return Err(rule.error(&problem).hint(format!(
                    "name the directory's contents, as in {}, and except each directory on the way down",
                    quoted(&contents)
                )));
            }
        }
        Ok(())
    }

    fn cite(&self, rule: &Rule) -> String {
        format!("{} under `{}` (line {})", quoted(&rule.text), self.key, rule.place.line)
    }
}

impl Rule {
    fn read(item: Field) -> Result<Self> {
        let text = item
            .path()
            .map_err(|_| item.wrong("a pattern, in quotes if it starts with a symbol"))?;
        let pattern = Pattern::parse(text).map_err(|error| item.place.mark(error))?;
        let rule = Self { text: text.to_owned(), place: item.place.clone(), pattern };
        if matches!(rule.body().split('/').next(), Some("~" | "$HOME" | "${HOME}")) {
            let error = rule.error("is a path on the host");
            return Err(error.hint("write it from the top of the workspace, as in `./private`"));
        }
        Ok(rule)
    }

    fn body(&self) -> &str {
        self.text.trim_prefix('!')
    }

    /// The name, if the pattern is one name at any depth.
    pub fn bare_name(&self) -> Option<&[u8]> {
        match &self.pattern.parts[..] {
            [Part::AnyDepth, part] => part.name(),
            _ => None,
        }
    }

    pub fn check_host_path(&self, root: &Path) -> Result<()> {
        let path = Path::new(self.body());
        let is_root = |dir: &&Path| {
            dir.is_absolute()
                && dir.parent().is_some()
                && dir.canonicalize().is_ok_and(|dir| dir == root)
        };
        let Some(rest) = path.ancestors().find(is_root).and_then(|dir| path.strip_prefix(dir).ok())
        else {
            return Ok(());
        };
        let relative =
            format!("{}./{}", if self.pattern.negated { "!" } else { "" }, rest.display());
        let hint = format!("write it from the top of the workspace: {}", quoted(&relative));
        Err(self.error("is a path on the host").hint(hint))
    }

    pub fn error(&self, problem: &str) -> Error {
        self.place.mark(refuse(&self.text, problem))
    }
}
