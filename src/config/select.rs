//! Finds the configuration file that a command means, and the workspaces in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::file::{File, Origin, existing_root, undeclared};
use super::inherit::{Elders, Stored};
use super::values::check_name;
use super::{FILE_NAME, WorkspaceConfig};
use crate::error::{Error, Reason, Result};
use crate::home::xdg_dir;
use crate::path::RawPath;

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
    File::read(source.file.as_path().into(), Origin::Named, elders)?.renewed(stored, source)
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

/// A dangling symlink counts, so that it is reported instead of passed over.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one) == identity(other)
}
