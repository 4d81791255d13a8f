//! Installs, removes and examines hooks in a user's or a project's settings.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use super::settings::Settings;
use super::{Format, Harness, WORKTREE_CREATE, plugin};
use crate::error::{Context, Error, Reason, Result};
use crate::home::xdg_dir;
use crate::path::RawPath;
use crate::sandbox::find_program;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    User,
    Project(&'a Path),
}

#[derive(Serialize)]
pub struct Installed {
    pub harness: &'static str,
    pub file: RawPath,
    pub installed: bool,
    pub changed: bool,
}

/// The hooks that one file holds.
pub struct Setup {
    pub file: RawPath,
    pub is_users: bool,
    /// Why they need installing again.
    pub fault: Option<String>,
}

/// Empty if it is missing.
pub(super) fn read(file: &Path) -> Result<String> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.context(|| format!("cannot read {}", RawPath::from(file))),
    }
}

pub(super) fn in_file(file: &Path, error: Error) -> Error {
    let cause = format!("{} is not as its harness expects: {}", RawPath::from(file), error.cause());
    Error::new(Reason::BadConfig, cause).hint("mend it, then try again")
}

/// Whole or not at all, and through a symlink, as a collection of dotfiles has.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let still_to_make = |_| fs::read_link(file).map(|target| file.with_file_name("").join(target));
    let file = file.canonicalize().or_else(still_to_make).unwrap_or_else(|_| file.into());
    let dir = file.parent().ok_or(ErrorKind::NotFound)?;
    fs::create_dir_all(dir)?;
    let mut new = tempfile::NamedTempFile::new_in(dir)?;
    new.write_all(text.as_bytes())?;
    if let Ok(old) = file.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    Ok(new.persist(file).map(drop)?)
}

/// Whether that changed it.
fn edit(file: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<bool> {
    let old = read(file)?;
    let new = change(&old).map_err(|error| in_file(file, error))?;
    if new != old {
        replace(file, &new).context(|| format!("cannot write {}", RawPath::from(file)))?;
    }
    Ok(new != old)
}

/// The list of patches that loads a plugin of DeepSeek Harness.
fn patches_beside(plugin: &Path) -> PathBuf {
    plugin.parent().unwrap_or(plugin).with_file_name("cordis.patch.yml")
}

pub(super) fn own_program() -> Result<String> {
    let path = env::current_exe().context(|| "cannot find wardfs")?;
    path.into_os_string().into_string().map_err(|_| {
        Error::new(Reason::BadUsage, "settings cannot name wardfs, since its path is not UTF-8")
            .hint("move it")
    })
}

impl Harness {
    pub(super) fn file(&self, scope: Scope) -> Result<PathBuf> {
        let (variable, default, name) = self.user_file;
        let (file, cause, hint) = match scope {
            Scope::User => (
                xdg_dir(variable, default).map(|dir| dir.join(name)),
                "there is no home directory".to_owned(),
                "set HOME",
            ),
            Scope::Project(dir) => (
                self.project_file(dir),
                format!("{} has no settings for one project", self.title),
                "leave out --project",
            ),
        };
        let file = file.ok_or_else(|| Error::new(Reason::BadUsage, cause).hint(hint))?;
        Ok(std::path::absolute(file)?)
    }

    /// The one that has the hooks, else the first.
    fn project_file(&self, dir: &Path) -> Option<PathBuf> {
        let mut files = self.project_files.iter().map(|name| dir.join(name));
        files.clone().find(|file| self.examine(file).is_some()).or_else(|| files.next())
    }

    pub fn install(&self, scope: Scope, with_worktrees: bool) -> Result<Installed> {
        // A project's settings go to other machines.
        let program = match scope {
            Scope::Project(_) if find_program("wardfs").is_some() => "wardfs".to_owned(),
            _ => own_program()?,
        };
        let file = self.file(scope)?;
        let changed = match self.plugin(&program) {
            None => edit(&file, |old| {
                let settings = Settings::parse(self, old)?;
                let had_worktrees = settings.entries().iter().any(|it| it.event == WORKTREE_CREATE);
                settings
                    .set(self.entries(&program, with_worktrees || had_worktrees))
                    .map(|()| settings.text())
            })?,
            Some(plugin) => {
                let is_new = edit(&file, |old| match plugin::program_in(old) {
                    None if !old.is_empty() => {
                        Err(Error::new(Reason::BadConfig, "it is another plugin of that name"))
                    }
                    _ => Ok(plugin),
                })?;
                self.set_patch(&file, true)? || is_new
            }
        };
        Ok(Installed { harness: self.name, file: RawPath::from(&file), installed: true, changed })
    }

    pub fn uninstall(&self, scope: Scope) -> Result<Installed> {
        let file = self.file(scope)?;
        let changed = if self.plugin("").is_some() {
            let was_patched = self.set_patch(&file, false)?;
            let is_there = plugin::program_in(&read(&file)?).is_some();
            let removed = is_there.then(|| fs::remove_file(&file)).transpose();
            removed.context(|| format!("cannot remove {}", RawPath::from(&file)))?;
            was_patched || is_there
        } else {
            edit(&file, |old| match Settings::parse(self, old)? {
                settings if settings.entries().is_empty() => Ok(old.to_owned()),
                settings => settings.set(Vec::new()).map(|()| settings.text()),
            })?
        };
        Ok(Installed { harness: self.name, file: RawPath::from(&file), installed: false, changed })
    }

    fn set_patch(&self, plugin: &Path, is_wanted: bool) -> Result<bool> {
        let change = |old: &str| plugin::patched(old, is_wanted.then_some(plugin));
        if self.format == Format::Dsh { edit(&patches_beside(plugin), change) } else { Ok(false) }
    }

    /// The user's hooks, and those of the project in `dir`.
    pub fn setups(&self, dir: &Path) -> Vec<Setup> {
        let users = self.file(Scope::User).ok();
        let projects = self.project_files.iter().map(|name| dir.join(name));
        let files = users.iter().cloned().chain(projects.filter(|it| Some(it) != users.as_ref()));
        let setup = |file: PathBuf| {
            let (programs, fault) = self.examine(&file)?;
            let is_missing = |program: &&String| match program.contains('/') {
                true => access(program.as_str(), AccessFlags::X_OK).is_err(),
                false => find_program(program).is_none(),
            };
            let missing = programs.iter().find(is_missing);
            let missing = missing.map(|it| format!("run {}, which is missing", RawPath::from(it)));
            let (is_users, fault) = (Some(&file) == users.as_ref(), fault.map(str::to_owned));
            Some(Setup { file: RawPath::from(&file), is_users, fault: missing.or(fault) })
        };
        files.filter_map(setup).collect()
    }

    /// The programs that a file's hooks run, and what is wrong with them. None if it has none.
    fn examine(&self, file: &Path) -> Option<(Vec<String>, Option<&'static str>)> {
        const STALE: &str = "are stale";
        const DOUBLED: &str = "are doubled";
        let text = read(file).ok()?;
        if self.plugin("").is_some() {
            let program = plugin::program_in(&text);
            let loads = match self.format {
                Format::Dsh => plugin::patch_lines(&read(&patches_beside(file)).ok()?),
                _ => usize::from(program.is_some()),
            };
            let is_current = program.as_ref().and_then(|it| self.plugin(it)) == Some(text);
            let fault = match loads {
                0 if program.is_none() => return None,
                1 if is_current => None,
                0 | 1 => Some(STALE),
                _ => Some(DOUBLED),
            };
            return Some((Vec::from_iter(program), fault));
        }
        let entries = Settings::parse(self, &text).ok()?.entries();
        let times = |event: &str| entries.iter().filter(|entry| entry.event == event).count();
        let fault = if entries.iter().any(|entry| times(&entry.event) > 1) {
            Some(DOUBLED)
        } else {
            self.events.iter().any(|(event, ..)| times(event) == 0).then_some(STALE)
        };
        let programs = entries.iter().filter_map(|entry| self.program_in(&entry.command));
        (!entries.is_empty()).then(|| (programs.collect(), fault))
    }
}
