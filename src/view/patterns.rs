//! A list of patterns, in which the last one that matches decides.

use foldhash::HashMap;

use super::pattern::{Pattern, repository};
use crate::error::Result;
use crate::path::dirs_above;

/// A gitignore-style list, in which `./a` means `/a`. Only a pattern that names `.git` reaches into
/// one: `logs` is not meant for `.git/logs`.
#[derive(Debug, Default)]
pub struct Patterns {
    all: Vec<Pattern>,
    /// Positions in `all` of the patterns that name one path, which need only a lookup.
    literals: HashMap<Vec<u8>, Vec<usize>>,
    /// Positions of the others.
    globs: Vec<usize>,
    is_exclusion: bool,
}

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut list = Self::default();
        for (at, text) in patterns.iter().enumerate() {
            let pattern = Pattern::parse(text)?;
            match pattern.literal() {
                Some(path) => list.literals.entry(path).or_default().push(at),
                None => list.globs.push(at),
            }
            list.all.push(pattern);
        }
        Ok(list)
    }

    /// For `exclude`.
    pub fn excluding(patterns: &[String]) -> Result<Self> {
        Ok(Self { is_exclusion: true, ..Self::new(patterns)? })
    }

    /// In a view, so does one that matches the `.git` itself, or `[*, !*/]` would show all objects.
    fn reaches(&self, pattern: &Pattern, path: &[u8]) -> bool {
        repository(path).filter(|top| top.len() < path.len()).is_none_or(|top| {
            pattern.names_repository() || !self.is_exclusion && pattern.matches(top, true)
        })
    }

    /// Whether the list takes in the path itself. Its ancestors are not consulted.
    pub fn matches(&self, path: &[u8], is_dir: bool) -> bool {
        self.deciding(path, is_dir).is_some_and(|(_, pattern)| !pattern.negated)
    }

    /// Whether the list takes in the path or a directory above it.
    pub fn covers(&self, path: &[u8], is_dir: bool) -> bool {
        self.matches(path, is_dir) || dirs_above(path).any(|dir| self.matches(dir, true))
    }

    /// Whether a `!` pattern has the last word on the file.
    pub(super) fn excepts(&self, file: &[u8]) -> bool {
        self.deciding(file, false).is_some_and(|(_, pattern)| pattern.negated)
    }

    /// The last pattern that matches the path itself, and its position.
    pub(super) fn deciding(&self, path: &[u8], is_dir: bool) -> Option<(usize, &Pattern)> {
        let last_of = |positions: &[usize], fits: &dyn Fn(&Pattern) -> bool| {
            positions.iter().rev().copied().find(|&at| self.all.get(at).is_some_and(fits))
        };
        let literal = self.literals.get(path);
        let literal = literal.and_then(|at| last_of(at, &|pattern| is_dir || !pattern.dirs_only));
        let fits = |pattern: &Pattern| pattern.matches(path, is_dir) && self.reaches(pattern, path);
        let at = literal.max(last_of(&self.globs, &fits))?;
        Some((at, self.all.get(at)?))
    }

    pub(super) fn all(&self) -> &[Pattern] {
        &self.all
    }

    /// The patterns that are not exceptions.
    pub(super) fn positive(&self) -> impl Iterator<Item = &Pattern> {
        self.all.iter().filter(|pattern| !pattern.negated)
    }
}
