//! Finds the patterns that cannot mean what their writer meant.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::keys::{Field, Section};
use super::rule_list::{MAX_PATTERNS, Rule, RuleList};
use super::values::quoted;
use super::{Class, FILE_NAME, ViewConfig};
use crate::error::Result;
use crate::path::RawPath;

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
