//! Finds the configuration file, picks among its declarations and resolves their roots.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::contract::SecretSource;
use super::inherit::{Elders, Source, Stored};
use super::schema::{self, Declaration};
use super::values::{check_name, name_after, quoted};
use super::{FILE_NAME, ViewConfig, WorkspaceConfig};
use crate::error::{Error, Reason, Result};
use crate::home::xdg_dir;
use crate::path::{RawPath, normalize};

/// As many symlinks as the kernel follows.
const MOST_HOPS: usize = 40;

#[derive(Debug, Default)]
pub struct Loaded {
    pub workspaces: Vec<WorkspaceConfig>,
    /// Each is one line that is safe for a terminal.
    pub warnings: Vec<String>,
}

/// The arguments of `wardfs create [NAME] [--from DIR] [-c FILE]`, and where it runs.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    pub name: Option<&'a str>,
    pub from: Option<&'a Path>,
    pub file: Option<&'a Path>,
    pub cwd: &'a Path,
}

/// Every workspace that a file declares, with no store to inherit from.
pub fn load(file: &Path) -> Result<Loaded> {
    let selection = Selection { name: None, from: None, file: Some(file), cwd: Path::new("") };
    select_with(&selection, None, &|_| Ok(None))
}

/// The configuration as its files have it now, if they or a parent in the store have changed.
/// The name and the root stay, and so does everything once the file is gone.
pub fn reread(stored: &WorkspaceConfig, store: Stored) -> Result<Option<WorkspaceConfig>> {
    let Some(source) = stored.source.as_ref().filter(|source| source.file.as_path().is_file())
    else {
        return Ok(None);
    };
    let elders = Elders::new(store, &source.parents);
    let file = File::read(source.file.as_path().into(), Origin::Named, elders)?;
    let root = stored.root.as_ref().map(RawPath::as_path);
    let is_it = |entry: &&Entry| match &source.name {
        _ if file.is_single => true,
        Some(_) => entry.declared.name == source.name,
        None => entry.declared.name.is_none() && root.is_some_and(|root| entry.has_root(root)),
    };
    let Some(entry) = file.entries.iter().find(is_it) else { return Ok(None) };
    if entry.declared.config.source == stored.source {
        return Ok(None);
    }
    let mut config = entry.resolve(Some(&stored.name), root, &mut Vec::new())?;
    (config.root, config.view.secrets) = (stored.root.clone(), stored.view.secrets.clone());
    Ok(Some(config))
}

impl WorkspaceConfig {
    /// For [`reread`]: a root's `wardfs.yaml` also counts if it was written after the workspace was made.
    pub fn or_own_file(&self) -> Self {
        let file = self.root.as_ref().map(|root| root.join(FILE_NAME.as_bytes()));
        let own = file.map(|file| Source { file, ..Source::default() });
        Self { source: self.source.clone().or(own), ..self.clone() }
    }

    /// Whether this stored configuration follows the file of `declared`, or says the same.
    pub fn obeys(&self, declared: &Self) -> bool {
        let file = |config: &Self| config.or_own_file().source?.file.as_path().canonicalize().ok();
        let rules = |config: &Self| {
            let view = ViewConfig { secrets: Vec::new(), ..config.view.clone() };
            Self { source: None, view, ..config.clone() }
        };
        file(self).is_some_and(|own| Some(own) == file(declared)) || rules(self) == rules(declared)
    }

    /// The files in the root that declare the workspace, and the symlinks that lead to them.
    pub fn own_files(&self) -> Vec<RawPath> {
        let parents = self.source.iter().flat_map(|source| &source.parents);
        let files = self.source.iter().map(|it| &it.file).chain(parents.flat_map(|it| &it.file));
        let follow = |link: &PathBuf| normalize(&link.parent()?.join(link.read_link().ok()?));
        let spellings = files.flat_map(|file| {
            let hops = std::iter::successors(Some(file.as_path().into()), follow).take(MOST_HOPS);
            hops.chain(file.as_path().canonicalize())
        });
        let inside = |file: PathBuf| {
            Some(RawPath::from(file.strip_prefix(self.root.as_ref()?.as_path()).ok()?))
        };
        spellings.filter_map(inside).collect()
    }

    pub fn make_own_files_read_only(&mut self) {
        for file in self.own_files().iter().filter(|file| file.as_path() != Path::new(FILE_NAME)) {
            let rule = file.as_path().to_str().map(|path| format!("/{path}"));
            let rule = rule.filter(|rule| !self.view.read_only.contains(rule));
            self.view.read_only.extend(rule);
        }
    }
}

/// The workspaces to create.
pub fn select(selection: &Selection, store: Stored) -> Result<Loaded> {
    let shared =
        xdg_dir("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("wardfs/workspaces.yaml"));
    select_with(selection, shared.as_deref(), store)
}

/// `shared` is the file for all of the user's directories, which need not exist.
pub(super) fn select_with(
    selection: &Selection,
    shared: Option<&Path>,
    store: Stored,
) -> Result<Loaded> {
    let Selection { name, cwd, .. } = *selection;
    name.map(|name| check_name("workspace", name)).transpose()?;
    let from = selection.from.map(|dir| existing_root(&cwd.join(dir))).transpose()?;
    let from = from.as_deref();
    let found = match selection.file {
        Some(file) => Some((cwd.join(file), Origin::Named)),
        None => (own_file(from.unwrap_or(cwd))?.map(|file| (file, Origin::Own)))
            .or(shared.filter(|file| exists(file)).map(|file| (file.into(), Origin::Shared))),
    };
    let elders = Elders::new(store, &[]);
    let file = found.map(|(path, origin)| File::read(path, origin, elders)).transpose()?;
    let mut loaded = match &file {
        Some(file) => file.select(name, from)?,
        None => Loaded { workspaces: vec![undeclared(name, from)?], warnings: vec![] },
    };

    let roots = loaded.workspaces.iter().filter_map(|workspace| workspace.root.as_ref());
    let dirs = roots.map(RawPath::as_path).chain(selection.file.is_none().then_some(cwd));
    for other in dirs.map(|dir| dir.join(FILE_NAME)).filter(|other| exists(other)) {
        let warning =
            format!("{} was not read; pass it with `-c` to use it", RawPath::from(&other));
        let was_read = file.as_ref().is_some_and(|file| is_same(&file.path, &other));
        if !was_read && !loaded.warnings.contains(&warning) {
            loaded.warnings.push(warning);
        }
    }
    Ok(loaded)
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Given with `-c`.
    Named,
    /// The `wardfs.yaml` of the directory in question.
    Own,
    /// The user's `workspaces.yaml`.
    Shared,
}

struct File {
    path: PathBuf,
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
    fn read(path: PathBuf, origin: Origin, elders: Elders) -> Result<Self> {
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

    fn select(&self, name: Option<&str>, from: Option<&Path>) -> Result<Loaded> {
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

/// Keeps agents from changing the files that declare their workspace, and leaves pinned secrets and
/// the contents of `session` caches out of what is imported and applied.
fn guard_own_files(config: &mut WorkspaceConfig) {
    let pattern = |path: &Path| Some(format!("/{}", path.to_str()?));
    config.make_own_files_read_only();
    for pin in config.contract.pins() {
        let (SecretSource::File(path), Some(root)) = (&pin.source, &config.root) else { continue };
        // With `allow-symlink`, the value is in the target.
        let (root, file) = (root.as_path(), root.as_path().join(path.as_path()));
        let target = file.canonicalize().ok().filter(|target| *target != file && target.is_file());
        let files = [file].into_iter().chain(target);
        config.exclude.extend(files.filter_map(|file| pattern(file.strip_prefix(root).ok()?)));
    }
    let emptied = config.contract.caches().filter(|cache| cache.is_per_session);
    config.exclude.extend(emptied.filter_map(|cache| pattern(&cache.path.as_path().join("*"))));
}

/// A workspace with every default.
fn undeclared(name: Option<&str>, root: Option<&Path>) -> Result<WorkspaceConfig> {
    let name = name.map(str::to_owned).or(root.map(name_after)).ok_or_else(|| {
        Error::new(Reason::BadUsage, format!("there is no {FILE_NAME} here to say what to create"))
            .hint("pass `--from DIR` to import a directory, or a name for an empty workspace")
    })?;
    Ok(WorkspaceConfig { name, root: root.map(RawPath::from), ..Default::default() })
}

fn own_file(dir: &Path) -> Result<Option<PathBuf>> {
    let file = dir.join(FILE_NAME);
    let misnamed = file.with_extension("yml");
    if exists(&file) {
        Ok(Some(file))
    } else if exists(&misnamed) {
        let cause = format!("{} would not be read", RawPath::from(&misnamed));
        Err(Error::new(Reason::BadConfig, cause)
            .hint(format!("rename it to {FILE_NAME}, or pass it with `-c`")))
    } else {
        Ok(None)
    }
}

pub(super) fn expand(written: &str, dir: &Path) -> Result<PathBuf> {
    let Ok(rest) = Path::new(written).strip_prefix("~") else { return Ok(dir.join(written)) };
    std::env::home_dir().map(|home| home.join(rest)).ok_or_else(|| {
        Error::new(Reason::MissingRoot, "there is no home directory for `~`").hint("set HOME")
    })
}

fn existing_root(path: &Path) -> Result<PathBuf> {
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

/// A dangling symlink counts, so that it is reported instead of passed over.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one) == identity(other)
}
