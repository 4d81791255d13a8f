//! One `view` section, compiled: a workspace's or an agent's.

use foldhash::HashMap;

use super::pattern::repository;
use super::{Class, FILE_NAME, Patterns, ViewConfig};
use crate::error::{Error, Reason, Result};
use crate::path::dirs_above;

/// A position in [`Layer::rules`].
type RuleId = u32;

const DEFAULT: RuleId = 0;
const PASSAGE: RuleId = 1;
const CONFIG_FILE: RuleId = 2;

#[derive(Debug)]
pub struct Layer {
    read_write: List,
    ask: List,
    read_only: List,
    hidden: List,
    secrets: HashMap<Vec<u8>, RuleId>,
    guards_config_file: bool,
    default: Class,
    pub snapshots: bool,
    /// Each rule in the words that events and `explain` use.
    rules: Vec<String>,
}

/// A path's class in one layer, and the rules that cover what is beneath it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub class: Class,
    rule: RuleId,
    read_write: Option<RuleId>,
    ask: Option<RuleId>,
    read_only: Option<RuleId>,
}

impl Verdict {
    pub const FREE: Self = Self::alone(Class::ReadWrite, DEFAULT);

    const fn alone(class: Class, rule: RuleId) -> Self {
        Self { class, rule, read_write: None, ask: None, read_only: None }
    }

    pub fn is_listed(self) -> bool {
        self.rule > PASSAGE
    }

    fn handed_down(self) -> (bool, [bool; 3]) {
        let covers = [self.read_only, self.ask, self.read_write].map(|rule| rule.is_some());
        (self.class == Class::Hidden, covers)
    }
}

/// One class's patterns.
#[derive(Debug)]
struct List {
    class: Class,
    patterns: Patterns,
    first_rule: RuleId,
}

impl List {
    fn new(class: Class, patterns: &[String], rules: &mut Vec<String>) -> Result<Self> {
        let first_rule = rules.len() as RuleId;
        rules.extend(patterns.iter().map(|pattern| format!("{class}: {pattern}")));
        Ok(Self { class, patterns: Patterns::new(patterns)?, first_rule })
    }

    /// The rule that puts a path in this class: its own match, else the one it inherits.
    fn covering(&self, inherited: Option<RuleId>, path: &[u8], is_dir: bool) -> Option<RuleId> {
        if self.patterns.all().is_empty() {
            return inherited;
        }
        match self.patterns.deciding(path, is_dir) {
            Some((at, pattern)) => (!pattern.negated).then_some(self.first_rule + at as RuleId),
            None => inherited,
        }
    }
}

impl Layer {
    /// The built-in rules are the workspace's, so an agent's layer has none.
    pub fn new(config: &ViewConfig, agent: Option<&str>) -> Result<Self> {
        let default = config.default_class();
        let mut rules = vec![
            format!("default: {default}"),
            "default: hidden (a directory that leads to listed paths is read-only)".to_owned(),
            format!("read_only: /{FILE_NAME} (configuration file)"),
        ];
        let writable = config.read_write.as_deref().unwrap_or_default();
        let read_write = List::new(Class::ReadWrite, writable, &mut rules)?;
        let ask = List::new(Class::Ask, &config.ask, &mut rules)?;
        let read_only = List::new(Class::ReadOnly, &config.read_only, &mut rules)?;
        let hidden = List::new(Class::Hidden, &config.hidden, &mut rules)?;
        if hidden.patterns.matches(b"", true) {
            return Err(Error::new(Reason::BadConfig, "the top directory cannot be hidden")
                .hint("use `default: hidden`"));
        }
        let mut secrets = HashMap::default();
        for path in config.secrets.iter().filter(|path| !hidden.patterns.excepts(path)) {
            secrets.insert(path.to_vec(), rules.len() as RuleId);
            rules.push(format!("hidden: {} (secret file)", path.encoded()));
        }
        if let Some(agent) = agent {
            rules.iter_mut().for_each(|rule| *rule += &format!(" (agent {agent})"));
        }
        Ok(Self {
            guards_config_file: agent.is_none()
                && !read_only.patterns.excepts(FILE_NAME.as_bytes()),
            snapshots: config.snapshots.unwrap_or(true),
            read_write,
            ask,
            read_only,
            hidden,
            secrets,
            default,
            rules,
        })
    }

    pub fn top(&self) -> Verdict {
        self.unless_hidden(Verdict::FREE, b"", true)
    }

    pub fn enter(&self, parent: Verdict, path: &[u8], is_dir: bool) -> Verdict {
        if parent.class == Class::Hidden {
            return parent;
        }
        let hidden = self.hidden.covering(None, path, is_dir);
        if let Some(rule) = hidden.or_else(|| self.secrets.get(path).copied()) {
            return Verdict::alone(Class::Hidden, rule);
        }
        let verdict = self.unless_hidden(parent, path, is_dir);
        // The built-in rule only tightens: it does not reveal the file under `default: hidden`.
        if self.guards_config_file && path == FILE_NAME.as_bytes() && verdict.class != Class::Hidden
        {
            let rule = verdict.read_only.unwrap_or(CONFIG_FILE);
            return Verdict { class: Class::ReadOnly, rule, read_only: Some(rule), ..verdict };
        }
        verdict
    }

    pub fn verdict(&self, path: &[u8], is_dir: bool) -> Verdict {
        if path.is_empty() {
            return self.top();
        }
        let parent = dirs_above(path).fold(self.top(), |parent, dir| self.enter(parent, dir, true));
        self.enter(parent, path, is_dir)
    }

    pub fn rule(&self, verdict: Verdict) -> &str {
        self.rules.get(verdict.rule as usize).map_or("", String::as_str)
    }

    /// The default comes last.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        let first = (CONFIG_FILE + RuleId::from(!self.guards_config_file)) as usize;
        self.rules.iter().skip(first).chain(self.rules.first()).map(String::as_str)
    }

    pub fn may_create_dir(&self, path: &[u8]) -> bool {
        let verdict = self.verdict(path, true);
        let mut writable = self.read_write.patterns.positive();
        verdict.class == Class::ReadWrite
            || verdict.class != Class::Hidden
                && !verdict.is_listed()
                && writable.any(|rule| rule.leads_through(path))
    }

    pub fn protected_beneath(&self, path: &[u8]) -> Option<Verdict> {
        [&self.hidden, &self.read_only, &self.ask].into_iter().find_map(|list| {
            let mut patterns = list.patterns.all().iter();
            let at = patterns.position(|rule| !rule.negated && rule.leads_through(path))?;
            Some(Verdict::alone(list.class, list.first_rule + at as RuleId))
        })
    }

    pub fn moves_freely(&self, from: &[u8], to: &[u8]) -> bool {
        let lists = [&self.read_write, &self.ask, &self.read_only, &self.hidden];
        let mut patterns = lists.into_iter().flat_map(|list| list.patterns.all());
        let is_beneath = |secret: &[u8], dir| matches!(secret.strip_prefix(dir), Some([b'/', ..]));
        self.verdict(from, true).handed_down() == self.verdict(to, true).handed_down()
            && repository(from) == repository(to)
            && patterns.all(|pattern| pattern.is_alike_beneath(from, to))
            && !self.secrets.keys().any(|path| is_beneath(path, from) || is_beneath(path, to))
    }

    pub fn hides_anything(&self) -> bool {
        self.default == Class::Hidden
            || !self.secrets.is_empty()
            || self.hidden.patterns.positive().next().is_some()
    }

    /// The verdict on a path that no rule hides.
    fn unless_hidden(&self, parent: Verdict, path: &[u8], is_dir: bool) -> Verdict {
        let read_write = self.read_write.covering(parent.read_write, path, is_dir);
        let ask = self.ask.covering(parent.ask, path, is_dir);
        let read_only = self.read_only.covering(parent.read_only, path, is_dir);
        let (class, rule) = match (read_only, ask, read_write, self.default) {
            (Some(rule), ..) => (Class::ReadOnly, rule),
            (_, Some(rule), ..) => (Class::Ask, rule),
            (_, _, Some(rule), _) => (Class::ReadWrite, rule),
            (.., Class::Hidden) if is_dir && self.is_passage(path) => (Class::ReadOnly, PASSAGE),
            (.., default) => (default, DEFAULT),
        };
        Verdict { class, rule, read_write, ask, read_only }
    }

    fn is_passage(&self, dir: &[u8]) -> bool {
        let lists = [&self.read_write, &self.ask, &self.read_only];
        let mut listed = lists.into_iter().flat_map(|list| list.patterns.positive());
        dir.is_empty() || listed.any(|pattern| pattern.may_match_beneath(dir))
    }
}
