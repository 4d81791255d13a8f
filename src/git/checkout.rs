//! Roots whose repository is kept elsewhere: linked worktrees and the checkouts of submodules.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

/// A root's repository that lies outside the root, so that a workspace has no copy of it.
pub struct OutsideRepository {
    root: RawPath,
    git_dir: RawPath,
}

impl OutsideRepository {
    pub fn of(root: &Path) -> Option<Self> {
        let link = root.join(".git");
        let target = match link.is_file() {
            true => {
                let text = fs::read(&link).ok()?;
                root.join(RawPath(text.strip_prefix(b"gitdir: ")?.trim_ascii().into()).as_path())
            }
            false => link,
        };
        let git_dir = target.canonicalize().ok().filter(|dir| !dir.starts_with(root))?;
        Some(Self { root: root.into(), git_dir: RawPath::from(&git_dir) })
    }

    /// What the root is, and what to use in its place.
    pub fn describe(&self) -> (String, String) {
        let Self { root, git_dir } = self;
        let dir = git_dir.as_path();
        let holder = dir.ancestors().find(|dir| dir.ends_with(".git")).and_then(Path::parent);
        let kind = match holder {
            _ if dir.join("commondir").exists() => "a linked worktree",
            Some(top) if dir.starts_with(top.join(".git/modules")) => "a submodule",
            _ => "a checkout",
        };
        let instead = match holder.filter(|top| top.join(".git") != dir) {
            Some(top) => format!("use {}, which holds the repository, or a", RawPath::from(top)),
            None => "use a".to_owned(),
        };
        (
            format!("{root} is {kind} whose repository is outside it, in {git_dir}"),
            format!("{instead} `git clone` of this directory"),
        )
    }
}

/// The top of the checkout that `dir` lies in. That of a submodule is its own.
pub fn checkout_top(dir: &Path) -> Option<PathBuf> {
    let is_top = |dir: &&Path| dir.join(".git/HEAD").exists() || dir.join(".git").is_file();
    dir.ancestors().find(is_top).map(Path::to_owned)
}

/// Refuses a root in which a confined command's git could only fail, or change the real repository.
pub fn check_confinable(root: &Path) -> Result<()> {
    let Some(outside) = OutsideRepository::of(root) else { return Ok(()) };
    let (what, instead) = outside.describe();
    let cause = format!("{what}: git would change it with no record and no undo");
    let [dir, clone] = ["", "-clone"].map(|end| {
        let path = format!("{}{end}", outside.root);
        shlex::try_quote(&path).unwrap_or_default().into_owned()
    });
    let hint = format!(
        "{instead}. After `git clone {dir} {clone}`, run, commit and apply there, and bring the \
         commits here with `git pull {clone}`. Agents in parallel need no worktrees: \
         `wardfs run --fresh` gives each a fork"
    );
    Err(Error::new(Reason::BadUsage, cause).hint(hint).detail("git_dir", outside.git_dir.encoded()))
}
