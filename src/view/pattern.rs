//! One gitignore-style pattern.
//!
//! It is matched a name at a time, so that it can also tell what it may match beneath a directory.

use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

use crate::error::{Error, Reason, Result};
use crate::path::Printable;

const MAX_PATTERN_BYTES: usize = 1024;
/// Leaves room in a [`Progress`] for a `**` at the end, which takes two parts.
const MAX_PATTERN_NAMES: usize = 60;
const GIT: &[u8] = b".git";

/// Bit `i` is set when the first `i` parts of a pattern can match the names seen so far.
type Progress = u64;

#[derive(Debug)]
pub struct Pattern {
    pub negated: bool,
    pub dirs_only: bool,
    /// Empty for the top directory. Never ends in `AnyDepth` or has two of them in a row.
    pub parts: Vec<Part>,
}

#[derive(Debug)]
pub enum Part {
    Name(Vec<u8>),
    /// Also matches its own spelling, so that a rule on `app/[id]` covers a directory of that name.
    Glob(String, Regex),
    AnyName,
    /// Any number of names, or none.
    AnyDepth,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_PATTERN_BYTES {
            let cause = format!("a pattern is longer than {MAX_PATTERN_BYTES} bytes");
            return Err(Error::new(Reason::BadConfig, cause).hint("shorten it with a wildcard"));
        }
        let body = text.trim_prefix('!');
        if body.trim().is_empty() {
            return Err(refuse(text, "is empty").hint("name a path, or remove it"));
        }
        let names: Vec<_> = body.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if names.len() > MAX_PATTERN_NAMES {
            let problem = format!("is more than {MAX_PATTERN_NAMES} directories deep");
            return Err(refuse(text, &problem).hint("shorten it with `**`"));
        }
        let anchored = names.is_empty() || body.trim_end_matches('/').contains('/');
        let mut parts = if anchored { vec![] } else { vec![Part::AnyDepth] };
        for name in names {
            let part = Part::parse(name, text)?;
            if !matches!((&part, parts.last()), (Part::AnyDepth, Some(Part::AnyDepth))) {
                parts.push(part);
            }
        }
        if matches!(parts.last(), Some(Part::AnyDepth)) {
            parts.push(Part::AnyName);
        }
        Ok(Self { negated: body.len() < text.len(), dirs_only: body.ends_with('/'), parts })
    }

    /// The one path that the pattern matches, if it is anchored and has no wildcard.
    pub fn literal(&self) -> Option<Vec<u8>> {
        let names: Option<Vec<_>> = self.parts.iter().map(Part::name).collect();
        Some(names?.join(&b'/'))
    }

    /// Whether the pattern, less any `!`, matches the path itself.
    pub fn matches(&self, path: &[u8], is_dir: bool) -> bool {
        // Nearly every path fails on its last name, which saves walking the rest.
        let last_name_fits = match (self.parts.last(), names(path).next_back()) {
            (Some(part), Some(name)) => part.matches(name),
            _ => true,
        };
        last_name_fits && (is_dir || !self.dirs_only) && self.after(path) & self.complete() != 0
    }

    /// Whether it spells out `.git`, alone or as one of a glob's words.
    pub fn names_repository(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Glob(spelling, _) => spelling.contains("git") && part.matches(GIT),
            _ => part.name() == Some(GIT),
        })
    }

    pub fn may_match_beneath(&self, dir: &[u8]) -> bool {
        self.after(dir) & !self.complete() != 0
    }

    /// Whether the pattern matches the same relative paths beneath both directories.
    pub fn is_alike_beneath(&self, one: &[u8], other: &[u8]) -> bool {
        (self.after(one) ^ self.after(other)) & !self.complete() == 0
    }

    /// Whether the pattern goes on beneath `dir`, having reached it without the help of a `**`.
    pub fn leads_through(&self, dir: &[u8]) -> bool {
        let mut parts = self.parts.iter();
        let spells = |part: &Part, name| !matches!(part, Part::AnyDepth) && part.matches(name);
        names(dir).all(|name| parts.next().is_some_and(|part| spells(part, name)))
            && parts.next().is_some()
    }

    /// Whether the pattern is sure to match every path that `parts` stand for, or an ancestor of it.
    pub fn covers(&self, parts: &[Part], are_dirs: bool) -> bool {
        let git = parts.iter().position(|part| part.name() == Some(GIT));
        let (parts, are_dirs) = match git.filter(|_| !self.names_repository()) {
            Some(at) if at + 1 < parts.len() => (parts.split_at(at + 1).0, true),
            _ => (parts, are_dirs),
        };
        let mut progress = self.reach(0);
        for other in parts {
            // A name always follows a `**`, so a pattern that ends on any next name covers it.
            let ahead = match other {
                Part::AnyDepth if !self.dirs_only => {
                    self.step(progress, |own| own.includes(&Part::AnyName))
                }
                _ => 0,
            };
            if (progress | ahead) & self.complete() != 0 {
                return true;
            }
            progress = self.step(progress, |own| own.includes(other));
        }
        progress & self.complete() != 0 && (are_dirs || !self.dirs_only)
    }

    /// False only if no path matches both patterns.
    pub fn may_coincide(&self, other: &Self) -> bool {
        !part_ways(self.parts.iter(), other.parts.iter())
            && !part_ways(self.parts.iter().rev(), other.parts.iter().rev())
    }

    /// False only if no match of this is, holds or lies beneath a path that `parts` stand for.
    pub fn may_touch(&self, parts: &[Part]) -> bool {
        !part_ways(self.parts.iter(), parts.iter())
    }

    fn complete(&self) -> Progress {
        1 << self.parts.len()
    }

    fn after(&self, path: &[u8]) -> Progress {
        let step = |progress, name| {
            Some(self.step(progress, |part| part.matches(name))).filter(|&next| next != 0)
        };
        names(path).try_fold(self.reach(0), step).unwrap_or(0)
    }

    fn step(&self, progress: Progress, fits: impl Fn(&Part) -> bool) -> Progress {
        let mut next = 0;
        for (at, part) in self.parts.iter().enumerate() {
            if progress & (1 << at) != 0 && fits(part) {
                next |= self.reach(if matches!(part, Part::AnyDepth) { at } else { at + 1 });
            }
        }
        next
    }

    /// Reaching a `**` also reaches what follows it.
    fn reach(&self, at: usize) -> Progress {
        if matches!(self.parts.get(at), Some(Part::AnyDepth)) { 0b11 << at } else { 1 << at }
    }
}

impl Part {
    fn parse(name: &str, pattern: &str) -> Result<Self> {
        match name {
            ".." => Err(refuse(pattern, "has `..` in it")
                .hint("write the path from the top of the workspace, which no pattern can leave")),
            "**" => Ok(Self::AnyDepth),
            "*" => Ok(Self::AnyName),
            _ => match unescape(name) {
                Some(plain) => Ok(Self::Name(plain.into_bytes())),
                None => Ok(Self::Glob(name.to_owned(), compile(name, pattern)?)),
            },
        }
    }

    pub fn name(&self) -> Option<&[u8]> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Name(own) => own == name,
            Self::Glob(spelling, regex) => regex.is_match(name) || spelling.as_bytes() == name,
            Self::AnyName | Self::AnyDepth => true,
        }
    }

    /// Whether this is sure to match whatever `other` does.
    fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AnyDepth, _) | (Self::AnyName, Self::AnyName | Self::Glob(..)) => true,
            (Self::Glob(own, _), Self::Glob(other, _)) => own == other,
            (_, Self::Name(name)) => self.matches(name),
            _ => false,
        }
    }
}

/// Whether two runs of parts differ on a name before either comes to a `**`.
fn part_ways<'a>(
    one: impl Iterator<Item = &'a Part>,
    other: impl Iterator<Item = &'a Part>,
) -> bool {
    one.zip(other)
        .take_while(|pair| !matches!(pair, (Part::AnyDepth, _) | (_, Part::AnyDepth)))
        .any(|pair| match pair {
            (Part::Name(name), part) | (part, Part::Name(name)) => !part.matches(name),
            _ => false,
        })
}

/// The name without its backslashes, unless it has a wildcard or ends in a lone backslash.
fn unescape(name: &str) -> Option<String> {
    let mut plain = String::new();
    let mut chars = name.chars();
    while let Some(c) = chars.next() {
        match c {
            '*' | '?' | '[' | '{' => return None,
            '\\' => plain.push(chars.next()?),
            _ => plain.push(c),
        }
    }
    Some(plain)
}

/// globset's own matcher panics on a glob that is too deeply nested, so this takes its regex.
fn compile(name: &str, pattern: &str) -> Result<Regex> {
    let glob = GlobBuilder::new(name).empty_alternates(true).build().map_err(|error| {
        let problem = error.kind().to_string();
        refuse(pattern, &format!("is not a valid glob ({})", Printable(problem.as_bytes())))
            .hint("close each `[` and `{` before the next `/`, or put `\\` before it")
    })?;
    RegexBuilder::new(glob.regex())
        .dot_matches_new_line(true)
        .build()
        .map_err(|_| refuse(pattern, "is too intricate").hint("split it into simpler ones"))
}

pub fn refuse(pattern: &str, problem: &str) -> Error {
    let cause = format!("the pattern `{}` {problem}", Printable(pattern.as_bytes()));
    Error::new(Reason::BadConfig, cause).detail("pattern", pattern)
}

pub fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// The outermost `.git` that a path is or lies in.
pub fn repository(path: &[u8]) -> Option<&[u8]> {
    let mut start = 0;
    for name in path.split(|&byte| byte == b'/') {
        if name == GIT {
            return path.get(..start + name.len());
        }
        start += name.len() + 1;
    }
    None
}
