//! The files that a program outside the sandbox would later run or obey, unasked.

use std::path::Path;

use foldhash::HashMap;

use super::config::Config;
use super::dir::Dir;
use crate::config::FILE_NAME;
use crate::error::{Reason, Result};
use crate::merge::{Merge, Source, Terms};
use crate::path::{RawPath, normalize};

/// The settings, hooks and plugins that harnesses load from a project, by their directory.
const HARNESSES: [(&str, &[&str]); 5] = [
    (".claude", &["settings.json", "settings.local.json", "hooks"]),
    (".codex", &["config.toml", "hooks.json", "hooks", "rules"]),
    (".gemini", &["settings.json", ".env", "hooks"]),
    (".cursor", &["hooks.json", "mcp.json", "cli.json", "hooks"]),
    (
        ".opencode",
        &["plugins", "plugin", "tools", "tool", "package.json", "opencode.json", "opencode.jsonc"],
    ),
];
const ANYWHERE: [&str; 6] =
    [".git", FILE_NAME, ".mcp.json", "opencode.json", "opencode.jsonc", "cordis.patch.yml"];
/// What makes a bare repository run a program once a shell's prompt asks git about it.
const IN_BARE_REPOSITORY: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// Remembers what each directory's repository runs. Use one for one merge.
pub struct Unconfined {
    /// The files that declare the workspace.
    own_files: Vec<RawPath>,
    /// From all of the user's git configuration, once that has been asked.
    hooks_paths: Option<Vec<RawPath>>,
    by_directory: HashMap<RawPath, Vec<RawPath>>,
}

impl Unconfined {
    pub fn new(own_files: &[RawPath]) -> Self {
        Self { own_files: own_files.to_vec(), hooks_paths: None, by_directory: HashMap::default() }
    }

    /// Whether a file or symlink at `path`, outside any `.git` directory, would run unconfined.
    pub fn has(&mut self, merge: &mut Merge, path: &RawPath) -> Result<bool> {
        if has_known_name(path) {
            return Ok(true);
        }
        let mut dir = RawPath::default();
        for name in path.components() {
            if !self.by_directory.contains_key(&dir) {
                let mut run = match self.run_in(merge.ours, merge.terms, &dir) {
                    // A root refuses to read a repository that lies outside it.
                    Err(error) if error.reason() == Reason::BadUsage => Vec::new(),
                    run => run?,
                };
                run.extend(self.run_in(merge.theirs, merge.terms, &dir)?);
                run.extend(self.own_files.iter().filter(|_| dir.is_empty()).cloned());
                self.by_directory.insert(dir.clone(), run);
            }
            for run in self.by_directory.get(&dir).into_iter().flatten() {
                // A symlink on the way to one of them would lead to another file.
                if path.is_within(run)
                    || run.is_within(path) && !merge.theirs.get(path)?.is_some_and(|it| it.is_dir())
                {
                    return Ok(true);
                }
            }
            dir.push(name);
            if IN_BARE_REPOSITORY.iter().any(|known| known.as_bytes() == name)
                && let Some((holder, _)) = dir.split_last()
                && merge.theirs.get(&holder.join(b"HEAD"))?.is_some_and(|head| !head.is_dir())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run_in(
        &mut self,
        source: &mut dyn Source,
        terms: Terms,
        dir: &RawPath,
    ) -> Result<Vec<RawPath>> {
        let mut run = run_by_git(source, terms, dir, &mut self.hooks_paths)?;
        if dir.is_empty() {
            run.extend(linked_settings(source, terms)?);
        }
        Ok(run)
    }
}

/// Where a path that is written in the directory `from` leads, if that is in the root.
fn resolve(terms: Terms, from: &RawPath, target: &[u8]) -> Option<RawPath> {
    let root = terms.root.map_or(Path::new("/"), RawPath::as_path);
    let path = root.join(from.as_path()).join(RawPath(target.to_vec()).as_path());
    Some(RawPath::from(normalize(&path)?.strip_prefix(root).ok()?))
}

/// The files that the settings at the top really are, where they or their directory are symlinks.
fn linked_settings(source: &mut dyn Source, terms: Terms) -> Result<Vec<RawPath>> {
    let mut follow = |path: RawPath| -> Result<RawPath> {
        let link = match source.get(&path) {
            // In a root, another mount is not read.
            Err(error) if error.reason() == Reason::BadUsage => None,
            found => found?.filter(|inode| inode.is_symlink()),
        };
        let target = link.and_then(|link| resolve(terms, &path.split_last()?.0, link.target()));
        Ok(target.filter(|target| !target.is_empty()).unwrap_or(path))
    };
    let mut paths = Vec::from_iter(ANYWHERE.map(RawPath::from));
    for (dir, loaded) in HARNESSES {
        let dir = follow(dir.into())?;
        paths.extend(loaded.iter().map(|name| dir.join(name.as_bytes())));
    }
    paths.into_iter().map(follow).collect()
}

/// Letter case does not count, since the root's filesystem may ignore it.
fn has_known_name(path: &RawPath) -> bool {
    let is = |name: &[u8], known: &str| name.eq_ignore_ascii_case(known.as_bytes());
    let mut names = path.components().peekable();
    while let Some(name) = names.next() {
        let loads = |(dir, loaded): &(&str, &[&str])| {
            is(name, dir) && names.peek().is_none_or(|next| loaded.iter().any(|l| is(next, l)))
        };
        if ANYWHERE.iter().any(|known| is(name, known)) || HARNESSES.iter().any(loads) {
            return true;
        }
    }
    false
}

/// The hooks and included configuration that the repository of `top` keeps among its files.
fn run_by_git(
    source: &mut dyn Source,
    terms: Terms,
    top: &RawPath,
    hooks_paths: &mut Option<Vec<RawPath>>,
) -> Result<Vec<RawPath>> {
    let resolve =
        |from: &RawPath, target: &[u8]| resolve(terms, from, target).filter(|path| path != top);
    let mut checkout = Dir { source, chunks: terms.chunks, top };
    let git_dir = match checkout.get(b".git")? {
        None => None,
        Some(inode) if inode.is_dir() => Some(top.join(b".git")),
        Some(_) => checkout
            .read(b".git")?
            .and_then(|text| resolve(top, text.strip_prefix(b"gitdir: ")?.trim_ascii())),
    };
    let Some(git_dir) = git_dir else { return Ok(Vec::new()) };
    let config = Config::read(&mut Dir { top: &git_dir, ..checkout }, b"config")?;
    let ask = || terms.root.map(crate::git::hooks_paths).unwrap_or_default();
    let users = hooks_paths.get_or_insert_with(ask).iter().map(|dir| &dir[..]);
    let hooks = config.values("core.hookspath").chain(users);
    let mut hooks = Vec::from_iter(hooks.filter_map(|dir| resolve(top, dir)));
    for dir in &mut hooks {
        // Husky's generated hooks run the scripts in the directory above them.
        if let Some((above, b"_")) = dir.split_last().filter(|(above, _)| above != top) {
            *dir = above;
        }
    }
    hooks.push(git_dir.join(b"hooks"));
    let included = config.values("include.path").chain(config.values("includeif.path"));
    let mut run = Vec::from_iter(included.filter_map(|file| resolve(&git_dir, file)));
    for dir in hooks {
        let names = source.names(&dir)?.into_iter().filter(|name| !name.ends_with(b".sample"));
        for hook in names.map(|name| dir.join(&name)).chain([dir.clone()]) {
            let link = source.get(&hook)?.filter(|inode| inode.is_symlink());
            run.extend(link.and_then(|link| resolve(&hook.split_last()?.0, link.target())));
        }
        run.push(dir);
    }
    Ok(run)
}
