//! Views: which paths an agent may change, only read, or not see at all.
//!
//! A view judges names alone and does no I/O. Paths are bytes, relative to the workspace's top.

pub(crate) mod pattern;
mod patterns;
pub mod secrets;
#[cfg(test)]
pub(crate) mod tests;

use foldhash::HashMap;

pub use self::patterns::Patterns;
pub use crate::config::Class;
use crate::config::{FILE_NAME, ViewConfig};
use crate::error::{Error, Reason, Result};

/// A position in [`View::rules`].
type RuleId = u32;

const DEFAULT: RuleId = 0;
const PASSAGE: RuleId = 1;
const CONFIG_FILE: RuleId = 2;

#[derive(Debug)]
pub struct View {
    read_write: List,
    read_only: List,
    hidden: List,
    secrets: HashMap<Vec<u8>, RuleId>,
    guards_config_file: bool,
    default: Class,
    snapshots: bool,
    /// Each rule in the words that events and `explain` use.
    rules: Vec<String>,
}

/// A path's class, and what it hands down to the paths beneath it. It belongs to one view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    class: Class,
    rule: RuleId,
    read_write: Option<RuleId>,
    read_only: Option<RuleId>,
}

impl Standing {
    pub fn class(self) -> Class {
        self.class
    }

    fn hidden(rule: RuleId) -> Self {
        Self { class: Class::Hidden, rule, read_write: None, read_only: None }
    }

    fn handed_down(self) -> [bool; 3] {
        [self.class == Class::Hidden, self.read_only.is_some(), self.read_write.is_some()]
    }
}

/// One class's patterns.
#[derive(Debug)]
struct List {
    patterns: Patterns,
    first_rule: RuleId,
}

impl List {
    fn new(class: Class, patterns: &[String], rules: &mut Vec<String>) -> Result<Self> {
        let first_rule = rules.len() as RuleId;
        rules.extend(patterns.iter().map(|pattern| format!("{class}: {pattern}")));
        Ok(Self { patterns: Patterns::new(patterns)?, first_rule })
    }

    /// The rule that puts a path in this class: its own match, else the one it inherits.
    fn covering(&self, inherited: Option<RuleId>, path: &[u8], is_dir: bool) -> Option<RuleId> {
        match self.patterns.deciding(path, is_dir) {
            Some((at, pattern)) => (!pattern.negated).then_some(self.first_rule + at as RuleId),
            None => inherited,
        }
    }
}

impl View {
    /// Compiles the configured rules and adds the built-in ones: the secret files are hidden and
    /// `wardfs.yaml` is read-only, unless a `!` pattern of that class matches them.
    pub fn new(config: &ViewConfig) -> Result<Self> {
        let implied = if config.read_write.is_some() { Class::ReadOnly } else { Class::ReadWrite };
        let default = config.default.unwrap_or(implied);
        let mut rules = vec![
            format!("default: {default}"),
            "default: hidden (a directory that leads to listed paths is read-only)".to_owned(),
            format!("read_only: /{FILE_NAME} (configuration file)"),
        ];
        let writable = config.read_write.as_deref().unwrap_or_default();
        let read_write = List::new(Class::ReadWrite, writable, &mut rules)?;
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
        Ok(Self {
            guards_config_file: !read_only.patterns.excepts(FILE_NAME.as_bytes()),
            snapshots: config.snapshots.unwrap_or(true),
            read_write,
            read_only,
            hidden,
            secrets,
            default,
            rules,
        })
    }

    /// The standing of the top directory, which is never hidden.
    pub fn top(&self) -> Standing {
        self.unless_hidden(None, None, b"", true)
    }

    /// The standing of `path`, a child of the directory whose standing is `parent`.
    pub fn enter(&self, parent: Standing, path: &[u8], is_dir: bool) -> Standing {
        if parent.class == Class::Hidden {
            return parent;
        }
        let hidden = self.hidden.covering(None, path, is_dir);
        if let Some(rule) = hidden.or_else(|| self.secrets.get(path).copied()) {
            return Standing::hidden(rule);
        }
        let standing = self.unless_hidden(parent.read_write, parent.read_only, path, is_dir);
        // The built-in rule only tightens: it does not reveal the file under `default: hidden`.
        if self.guards_config_file
            && path == FILE_NAME.as_bytes()
            && standing.class != Class::Hidden
        {
            let rule = standing.read_only.unwrap_or(CONFIG_FILE);
            return Standing { class: Class::ReadOnly, rule, read_only: Some(rule), ..standing };
        }
        standing
    }

    /// The standing of any path. The empty path is the top.
    pub fn standing(&self, path: &[u8], is_dir: bool) -> Standing {
        if path.is_empty() {
            return self.top();
        }
        let slashes = path.iter().enumerate().filter(|&(_, &byte)| byte == b'/');
        let ancestors = slashes.filter_map(|(end, _)| path.get(..end));
        let parent = ancestors.fold(self.top(), |parent, dir| self.enter(parent, dir, true));
        self.enter(parent, path, is_dir)
    }

    /// The rule behind a standing, such as `hidden: ./private`. It is not escaped for a terminal.
    pub fn rule(&self, standing: Standing) -> &str {
        self.rules.get(standing.rule as usize).map_or("", String::as_str)
    }

    /// Whether a `read_write` rule covers this missing directory or leads through it, and no
    /// stricter rule covers it.
    pub fn may_create_dir(&self, path: &[u8]) -> bool {
        let standing = self.standing(path, true);
        let mut writable = self.read_write.patterns.positive();
        standing.class != Class::Hidden
            && standing.read_only.is_none()
            && (standing.read_write.is_some() || writable.any(|rule| rule.leads_through(path)))
    }

    /// The standing of a `read_only` or `hidden` rule that names something beneath this path.
    pub fn protected_beneath(&self, path: &[u8]) -> Option<Standing> {
        [(&self.hidden, Class::Hidden), (&self.read_only, Class::ReadOnly)].into_iter().find_map(
            |(list, class)| {
                let at = list
                    .patterns
                    .all()
                    .iter()
                    .position(|rule| !rule.negated && rule.leads_through(path))?;
                Some(Standing { class, ..Standing::hidden(list.first_rule + at as RuleId) })
            },
        )
    }

    /// True only if renaming the directory cannot change the class of anything beneath it.
    pub fn moves_freely(&self, from: &[u8], to: &[u8]) -> bool {
        let lists = [&self.read_write, &self.read_only, &self.hidden];
        let mut patterns = lists.into_iter().flat_map(|list| list.patterns.all());
        let is_beneath = |secret: &[u8], dir| matches!(secret.strip_prefix(dir), Some([b'/', ..]));
        self.standing(from, true).handed_down() == self.standing(to, true).handed_down()
            && patterns.all(|pattern| pattern.is_alike_beneath(from, to))
            && !self.secrets.keys().any(|path| is_beneath(path, from) || is_beneath(path, to))
    }

    pub fn hides_anything(&self) -> bool {
        self.default == Class::Hidden
            || !self.secrets.is_empty()
            || self.hidden.patterns.positive().next().is_some()
    }

    /// Whether mounts have `.snapshots`.
    pub fn snapshots(&self) -> bool {
        self.snapshots
    }

    /// The standing of a path that no rule hides, given the rules that cover its parent.
    fn unless_hidden(
        &self,
        read_write: Option<RuleId>,
        read_only: Option<RuleId>,
        path: &[u8],
        is_dir: bool,
    ) -> Standing {
        let read_write = self.read_write.covering(read_write, path, is_dir);
        let read_only = self.read_only.covering(read_only, path, is_dir);
        let (class, rule) = match (read_only, read_write, self.default) {
            (Some(rule), _, _) => (Class::ReadOnly, rule),
            (_, Some(rule), _) => (Class::ReadWrite, rule),
            (_, _, Class::Hidden) if is_dir && self.is_passage(path) => (Class::ReadOnly, PASSAGE),
            (_, _, default) => (default, DEFAULT),
        };
        Standing { class, rule, read_write, read_only }
    }

    fn is_passage(&self, dir: &[u8]) -> bool {
        let mut listed =
            self.read_write.patterns.positive().chain(self.read_only.patterns.positive());
        dir.is_empty() || listed.any(|pattern| pattern.may_match_beneath(dir))
    }
}
