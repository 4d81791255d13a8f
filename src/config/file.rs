//! One configuration file: which of its declarations are meant, and where their roots are.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::inherit::{Elders, Source};
use super::own_files::guard_own_files;
use super::schema::{self, Declaration};
use super::values::{name_after, quoted};
use super::{FILE_NAME, Loaded, WorkspaceConfig};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Given with `-c`.
    Named,
    /// The `wardfs.yaml` of the directory in question.
    Own,
    /// The user's `workspaces.yaml`.
    Shared,
}

pub struct File {
    pub path: PathBuf,
    origin: Origin,
    is_single: bool,
    entries: Vec<Entry>,
}

struct Entry {
    declared: Declaration,
    /// The declared name, else the root's.
    name: Option<String>,
    /// A root that is missing matters only if it comes to be used.
    root: Option<Result<PathBuf>>,
}

impl File {
    pub fn read(path: PathBuf, origin: Origin, elders: Elders) -> Result<Self> {
        let document = schema::read(&path, elders)?;
        let entries: Vec<_> =
            document.declarations.into_iter().map(|declared| Entry::new(declared, &path)).collect();
        let mut lines = HashMap::new();
        for Entry { name, declared: Declaration { place, .. }, .. } in &entries {
            if let Some(name) = name
                && let Some(line) = lines.insert(name, place.line)
            {
                let cause = format!("the workspace on line {line} is also named {}", quoted(name));
                return Err(place.error(cause).hint("give each its own `name`"));
            }
        }
        Ok(Self { path, origin, is_single: document.is_single, entries })
    }

    pub fn select(&self, name: Option<&str>, from: Option<&Path>) -> Result<Loaded> {
        // Where `--from` only led to a list, each workspace in it keeps its own root.
        let from = from.filter(|_| self.is_single || self.origin != Origin::Own);
        let mut loaded = Loaded::default();
        let picked = self.pick(name, from);
        for entry in &picked {
            loaded.workspaces.push(entry.resolve(name, from, &mut loaded.warnings)?);
            if self.origin != Origin::Named
                && let (Some(from), Some((written, place))) = (from, &entry.declared.root)
                && !entry.has_root(from)
            {
                let (from, written) = (RawPath::from(from), quoted(written));
                loaded
                    .warnings
                    .push(format!("{place}: patterns start at {from}, not at the root {written}"));
            }
        }
        if picked.is_empty() {
            if self.origin != Origin::Shared {
                return Err(self.lacks(name));
            }
            let workspace = undeclared(name, from)?;
            let is_near = |entry: &&Entry| {
                self.is_single
                    || entry.name.as_ref() == Some(&workspace.name)
                    || from.is_some_and(|from| entry.has_root(from))
            };
            loaded.warnings.extend(self.entries.iter().filter(is_near).map(|entry| {
                let (place, name) = (&entry.declared.place, quoted(&workspace.name));
                format!("{place}: this has another name or root, so {name} gets the default view")
            }));
            loaded.workspaces.push(workspace);
        }
        Ok(loaded)
    }

    /// The entry that `stored` was made from, resolved anew, if it has changed.
    pub fn renewed(
        &self,
        stored: &WorkspaceConfig,
        source: &Source,
    ) -> Result<Option<WorkspaceConfig>> {
        let root = stored.root.as_ref().map(RawPath::as_path);
        let is_it = |entry: &&Entry| match &source.name {
            _ if self.is_single => true,
            Some(_) => entry.declared.name == source.name,
            None => entry.declared.name.is_none() && root.is_some_and(|root| entry.has_root(root)),
        };
        let Some(entry) = self.entries.iter().find(is_it) else { return Ok(None) };
        if entry.declared.config.source == stored.source {
            return Ok(None);
        }
        let mut config = entry.resolve(Some(&stored.name), root, &mut Vec::new())?;
        (config.root, config.view.secrets) = (stored.root.clone(), stored.view.secrets.clone());
        config.tracked_secrets = stored.tracked_secrets.clone();
        Ok(Some(config))
    }

    fn pick(&self, name: Option<&str>, from: Option<&Path>) -> Vec<&Entry> {
        let is_shared = self.origin == Origin::Shared;
        let fits = |entry: &&Entry| match (name, from) {
            // A shared `workspace:` that is about no workspace in particular is about them all.
            _ if self.is_single && (!is_shared || entry.name.is_none() && entry.root.is_none()) => {
                true
            }
            (Some(name), _) => entry.name.as_deref() == Some(name),
            (None, Some(from)) if is_shared && entry.root.is_none() => {
                entry.name == Some(name_after(from))
            }
            (None, Some(from)) => entry.has_root(from) || !is_shared && self.entries.len() == 1,
            (None, None) => true,
        };
        self.entries.iter().filter(fits).collect()
    }

    fn lacks(&self, name: Option<&str>) -> Error {
        let file = RawPath::from(&self.path);
        let names: Vec<_> = self.entries.iter().filter_map(|entry| entry.name.clone()).collect();
        let (reason, which) = match name {
            Some(name) => (Reason::UnknownWorkspace, format!("named {}", quoted(name))),
            None => (Reason::AmbiguousWorkspace, "with that root".to_owned()),
        };
        Error::new(reason, format!("{file} declares no workspace {which}"))
            .hint(format!("name one of: {}", names.join(", ")))
            .detail("file", file.encoded())
            .detail("candidates", names)
    }
}

impl Entry {
    fn new(declared: Declaration, file: &Path) -> Self {
        let dir = declared.place.dir();
        let root = match &declared.root {
            Some((written, place)) => Some(
                expand(written, dir)
                    .and_then(|root| existing_root(&root))
                    .map_err(|error| place.mark(error)),
            ),
            None => file.ends_with(FILE_NAME).then(|| existing_root(dir)),
        };
        let name =
            declared.name.clone().or_else(|| Some(name_after(root.as_ref()?.as_ref().ok()?)));
        Self { declared, name, root }
    }

    fn has_root(&self, dir: &Path) -> bool {
        matches!(&self.root, Some(Ok(root)) if root == dir)
    }

    fn resolve(
        &self,
        name: Option<&str>,
        from: Option<&Path>,
        warnings: &mut Vec<String>,
    ) -> Result<WorkspaceConfig> {
        let Declaration { place, rules, config, .. } = &self.declared;
        let root = from.map(|from| Ok(from.to_owned())).or(self.root.clone()).transpose()?;
        if let Some(Ok(declared)) = &self.root
            && Some(declared) != root.as_ref()
        {
            rules.check_host_paths(declared)?;
        }
        if let Some(root) = &root {
            rules.check_host_paths(root)?;
            warnings.extend(rules.warnings(root));
        }
        let name = name.or(self.declared.name.as_deref());
        let WorkspaceConfig { name, root, .. } =
            undeclared(name, root.as_deref()).map_err(|_| {
                place.error("a workspace has neither `name` nor `root`").hint("add one of them")
            })?;
        let declared_root = self.root.as_ref().and_then(|root| root.as_deref().ok());
        let contract =
            self.declared.contract.anchor(root.as_ref().map(RawPath::as_path), declared_root)?;
        let mut config = WorkspaceConfig { name, root, contract, ..config.clone() };
        guard_own_files(&mut config);
        Ok(config)
    }
}

/// A workspace with every default.
pub fn undeclared(name: Option<&str>, root: Option<&Path>) -> Result<WorkspaceConfig> {
    let name = name.map(str::to_owned).or(root.map(name_after)).ok_or_else(|| {
        Error::new(Reason::BadUsage, format!("there is no {FILE_NAME} here to say what to create"))
            .hint("pass `--from DIR` to import a directory, or a name for an empty workspace")
    })?;
    Ok(WorkspaceConfig { name, root: root.map(RawPath::from), ..Default::default() })
}

pub(super) fn expand(written: &str, dir: &Path) -> Result<PathBuf> {
    let Ok(rest) = Path::new(written).strip_prefix("~") else { return Ok(dir.join(written)) };
    std::env::home_dir().map(|home| home.join(rest)).ok_or_else(|| {
        Error::new(Reason::MissingRoot, "there is no home directory for `~`").hint("set HOME")
    })
}

pub fn existing_root(path: &Path) -> Result<PathBuf> {
    let shown = RawPath::from(&path.components().collect::<PathBuf>());
    let (problem, hint) = match path.canonicalize() {
        Ok(root) if root.is_dir() => return Ok(root),
        Ok(_) => ("is not a directory".to_owned(), "name the directory to import"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            ("does not exist".to_owned(), "create it, or correct the path")
        }
        Err(error) => (format!("cannot be reached: {error}"), "check the path and its permissions"),
    };
    let error = Error::new(Reason::MissingRoot, format!("the root {shown} {problem}"));
    Err(error.hint(hint).detail("root", shown.encoded()))
}
