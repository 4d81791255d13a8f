//! Finds the patterns that cannot mean what their writer meant.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::keys::{Field, Section};
use super::values::quoted;
use super::yaml::Place;
use super::{Class, FILE_NAME, ViewConfig};
use crate::error::{Error, Result};
use crate::path::RawPath;
use crate::view::pattern::{Part, Pattern, refuse};

/// In one workspace.
const MAX_PATTERNS: usize = 1000;
/// How much of a root is searched for a bare name before giving up on the warning.
const MAX_SEARCHED_ENTRIES: usize = 50_000;

pub struct Rules {
    pub shared: ViewRules,
    agents: Vec<ViewRules>,
    pub exclude: RuleList,
    /// For how many more patterns.
    room: usize,
}

/// One `view` section.
pub struct ViewRules {
    pub config: ViewConfig,
    /// From loosest to strictest.
    lists: [RuleList; 4],
}

pub struct RuleList {
    key: &'static str,
    /// Whether an exception beneath a matched directory has no effect.
    seals_directories: bool,
    rules: Vec<Rule>,
}

struct Rule {
    text: String,
    place: Place,
    pattern: Pattern,
}

impl ViewRules {
    fn read(view: &Section, room: &mut usize) -> Result<Self> {
        let mut list = |key| RuleList::read(view, key, key == "hidden", room);
        let lists = [list("read_write")?, list("ask")?, list("read_only")?, list("hidden")?];
        let [read_write, ask, read_only, hidden] = &lists;
        hidden.check_sealed("use `default: hidden`")?;
        let classes = [
            ("read_write", Class::ReadWrite),
            ("ask", Class::Ask),
            ("read_only", Class::ReadOnly),
            ("hidden", Class::Hidden),
        ];
        let config = ViewConfig {
            read_write: view.get("read_write").map(|_| read_write.texts()),
            ask: ask.texts(),
            read_only: read_only.texts(),
            hidden: hidden.texts(),
            default: view.read("default", |field| field.choice(&classes))?,
            snapshots: view.read("snapshots", Field::flag)?,
            secrets: vec![],
        };
        let rules = Self { config, lists };
        rules.check_beneath(&rules).map(|()| rules)
    }

    /// Refuses a rule that a stricter one of `other` wholly covers.
    fn check_beneath(&self, other: &Self) -> Result<()> {
        for (at, list) in self.lists.iter().enumerate() {
            let mut stricter = other.lists.iter().skip(at + 1).rev();
            stricter.try_for_each(|stricter| list.check_beneath(stricter))?;
        }
        Ok(())
    }

    fn check_config_file(&self, shared: &Self) -> Result<()> {
        let (name, [.., read_only, _]) = (FILE_NAME.as_bytes(), &shared.lists);
        let lifted = read_only.exceptions().any(|rule| rule.pattern.matches(name, false));
        let names_it = |rule: &&Rule| rule.pattern.literal().is_some_and(|path| path == name);
        match self.lists.iter().take(2).flat_map(RuleList::positive).find(names_it) {
            Some(rule) if !lifted => Err(rule
                .error("has no effect, because the configuration file is read-only")
                .hint(format!("add `\"!{FILE_NAME}\"` under the workspace's `read_only`"))),
            _ => Ok(()),
        }
    }
}

impl Rules {
    pub fn read(view: &Section, workspace: &Section) -> Result<Self> {
        let mut room = MAX_PATTERNS;
        let shared = ViewRules::read(view, &mut room)?;
        shared.check_config_file(&shared)?;
        let exclude = RuleList::read(workspace, "exclude", true, &mut room)?;
        exclude.check_sealed("leave out `root` to start with an empty workspace")?;
        Ok(Self { shared, agents: Vec::new(), exclude, room })
    }

    /// Reads an agent's `view`, which cannot loosen the workspace's.
    pub fn add_agent(&mut self, view: &Section) -> Result<ViewConfig> {
        let own = ViewRules::read(view, &mut self.room)?;
        own.check_beneath(&self.shared)?;
        own.check_config_file(&self.shared)?;
        let config = own.config.clone();
        self.agents.push(own);
        Ok(config)
    }

    /// Refuses patterns that spell out the root's own place on the host.
    pub fn check_host_paths(&self, root: &Path) -> Result<()> {
        self.of_view().chain(&self.exclude.rules).try_for_each(|rule| rule.check_host_path(root))
    }

    /// A warning for each pattern of the view that has no wildcard and misses what it names.
    pub fn warnings(&self, root: &Path) -> Vec<String> {
        let absent = absent_names(root, self.of_view().filter_map(Rule::bare_name).collect());
        let missing = || format!("does not exist in {}", RawPath::from(root));
        let problem = |rule: &Rule| {
            let Some(path) = rule.pattern.literal() else {
                return absent.contains(rule.bare_name()?).then(missing);
            };
            let path = root.join(OsStr::from_bytes(&path));
            match path.canonicalize() {
                Ok(target) if target == path => None,
                Ok(target) => {
                    let target = RawPath::from(target.strip_prefix(root).ok()?);
                    Some(format!("leads through a symlink to {target}, which it does not cover"))
                }
                Err(error) => matches!(error.kind(), NotFound | NotADirectory).then(missing),
            }
        };
        let warning = |rule: &Rule| {
            problem(rule).map(|problem| format!("{}: {} {problem}", rule.place, quoted(&rule.text)))
        };
        self.of_view().filter_map(warning).chain(self.futile_grants()).collect()
    }

    /// A warning for each path that an agent lists as writable, and the workspace's default denies.
    fn futile_grants(&self) -> impl Iterator<Item = String> {
        let default = self.shared.config.default_class();
        let is_unlisted = |rule: &&Rule| {
            let mut listed = self.shared.lists.iter().take(2).flat_map(RuleList::positive);
            !listed.any(|shared| shared.pattern.may_touch(&rule.pattern.parts))
        };
        let agents = self.agents.iter().filter(move |_| default > Class::Ask);
        let grants =
            agents.flat_map(|agent| agent.lists.iter().take(2)).flat_map(RuleList::positive);
        grants.filter(is_unlisted).map(move |rule| {
            let (place, text) = (&rule.place, quoted(&rule.text));
            format!(
                "{place}: {text} stays {default}, because the workspace's view does not list it"
            )
        })
    }

    fn of_view(&self) -> impl Iterator<Item = &Rule> {
        let views = std::iter::once(&self.shared).chain(&self.agents);
        views.flat_map(|view| &view.lists).flat_map(|list| &list.rules)
    }
}

impl RuleList {
    fn read(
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

    fn positive(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| !rule.pattern.negated)
    }

    fn exceptions(&self) -> impl Iterator<Item = &Rule> {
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

    fn check_beneath(&self, stricter: &Self) -> Result<()> {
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

    fn check_sealed(&self, instead_of_top: &str) -> Result<()> {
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
        self.text.strip_prefix('!').unwrap_or(&self.text)
    }

    /// The name, if the pattern is one name at any depth.
    fn bare_name(&self) -> Option<&[u8]> {
        match &self.pattern.parts[..] {
            [Part::AnyDepth, part] => part.name(),
            _ => None,
        }
    }

    fn check_host_path(&self, root: &Path) -> Result<()> {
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

    fn error(&self, problem: &str) -> Error {
        self.place.mark(refuse(&self.text, problem))
    }
}

/// Those of `names` that are known to be nowhere in the root.
fn absent_names<'a>(root: &Path, mut names: BTreeSet<&'a [u8]>) -> BTreeSet<&'a [u8]> {
    names.retain(|name| root.join(OsStr::from_bytes(name)).symlink_metadata().is_err());
    let walk =
        ignore::WalkBuilder::new(root).standard_filters(false).same_file_system(true).build();
    for (searched, entry) in walk.flatten().skip(1).enumerate() {
        if names.is_empty() || searched == MAX_SEARCHED_ENTRIES {
            return BTreeSet::new();
        }
        names.remove(entry.file_name().as_bytes());
    }
    names
}
