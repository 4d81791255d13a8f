//! The changes between two states that a patch can express: those of files and symlinks.

use std::ops::Range;
use std::path::Path;

use super::{Sink, renames};
use crate::api::{ChangeStatus, DiffSummary, FileDiff};
use crate::error::{Context, Error, Reason, Result};
use crate::merge::git::Comparison;
use crate::merge::{Ignored, repository_of};
use crate::patch;
use crate::path::{RawPath, Subtrees};
use crate::store::{Inode, Item};
use crate::view::{Class, Patterns, View};
use crate::workspace::{Held, confined};

/// Both sides of a file are in memory while its patch is made.
const MAX_PATCHED_BYTES: u64 = 256 << 20;

pub struct DiffOptions<'a> {
    pub paths: &'a [RawPath],
    pub root: Option<&'a RawPath>,
    /// Those that declare the workspace.
    pub own_files: &'a [RawPath],
    /// An agent's: what it hides is left out, and so are commits, which could show that.
    pub view: Option<&'a View>,
    /// What it covers is left out, unless it is named.
    pub exclude: &'a Patterns,
    pub ignored: bool,
    pub stat: bool,
    pub patch: bool,
    pub no_renames: bool,
    pub page: Option<Range<usize>>,
    pub scratch: &'a Path,
}

struct Changed {
    path: RawPath,
    old: Option<Inode>,
    new: Option<Inode>,
    /// The earlier path, and the similarity.
    renamed: Option<(RawPath, u8)>,
}

pub fn diff(
    from: &Held,
    to: &Held,
    options: &DiffOptions,
    sink: &mut impl Sink<FileDiff>,
) -> Result<DiffSummary> {
    for path in options.paths {
        let is_in = |state: &Held| confined::is_shown(options.view, state.tree(), path);
        if !is_in(from)? && !is_in(to)? {
            let cause = format!("{path} exists neither at @{} nor at @{}", from.seq, to.seq);
            return Err(Error::new(Reason::UnknownPath, cause).hint("check its spelling"));
        }
    }
    let (mut files, mut in_git, chosen) = (Vec::new(), Vec::new(), Subtrees::new(options.paths));
    for change in from.changes_to(to, options.paths)? {
        if let Some(view) = options.view
            && confined::class_of_change(view, [from.tree(), to.tree()], &change)? == Class::Hidden
        {
            continue;
        }
        let side = |item: Option<Item>| {
            item.map(|item| item.inode).filter(|i| i.is_file() || i.is_symlink())
        };
        let (old, new) = (side(change.before), side(change.after));
        let file = Changed { path: change.path, old, new, renamed: None };
        let is_chosen = options.paths.is_empty() || chosen.contain(&file.path);
        if is_chosen && file.differs() {
            let is_left_out = |git: &RawPath| *git != file.path && !chosen.begin_within(git);
            match repository_of(&file.path).filter(is_left_out) {
                Some(_) => in_git.push(file.path),
                None => files.push(file),
            }
        }
    }
    in_git.retain(|_| options.view.is_none());
    let named =
        Subtrees::new(options.paths.iter().filter(|path| options.exclude.covers(path, true)));
    let is_excluded = |file: &mut Changed| {
        options.exclude.covers(&file.path, false) && !named.contain(&file.path)
    };
    let excluded = files.extract_if(.., is_excluded).count() as u64;
    let all = files.len();
    if !options.ignored {
        let [before, after] = [from, to].map(|state| Ignored::new(state.tree(), state.chunks()));
        let changes = files.iter().map(|file| (&file.path, file.sides()));
        let ignored = before.shared_with(after, changes, options.paths, options.root)?;
        files.retain(|file| !ignored.contains(&file.path));
    }
    let ignored = (all - files.len()) as u64;
    files.sort_by(|a, b| a.path.cmp(&b.path));
    if !options.no_renames {
        join_renames(&mut files, to)?;
    }
    let changed = files.len();
    if let Some(page) = &options.page {
        files = files.into_iter().take(page.end).skip(page.start).collect();
    }
    if let Some(large) = files.iter().find(|file| options.patch && file.is_too_large()) {
        let cause = format!(
            "{} is over {} MiB, too large for a patch",
            large.path,
            MAX_PATCHED_BYTES >> 20
        );
        return Err(Error::new(Reason::BadUsage, cause).hint("use --stat, or name the other paths"));
    }
    let names = files.iter().flat_map(|file| [file.old_path(), &file.path]);
    let DiffOptions { root, scratch, .. } = *options;
    let git = Comparison { from: from.tree(), to: to.tree(), chunks: to.chunks(), root, scratch };
    let unconfined = git.unconfined(options.own_files, names)?;
    for (file, unconfined) in files.iter().zip(unconfined.chunks(2)) {
        file.send(to, options, unconfined.contains(&true), sink).context(|| &file.path)?;
    }
    Ok(DiffSummary { files: changed, ignored, excluded, repositories: git.describe(&in_git)? })
}

fn join_renames(files: &mut Vec<Changed>, state: &Held) -> Result<()> {
    let only = |side: usize| -> (Vec<usize>, Vec<renames::File>) {
        let alone = files.iter().enumerate().filter(|(_, file)| file.sides()[1 - side].is_none());
        alone.filter_map(|(at, file)| Some((at, (&file.path, file.sides()[side]?)))).unzip()
    };
    let ((deleted_at, deleted), (added_at, added)) = (only(0), only(1));
    for rename in renames::find(&deleted, &added, state.chunks())? {
        let (from, to) = (deleted_at[rename.from], added_at[rename.to]);
        files[to].old = files[from].old.take();
        files[to].renamed = Some((files[from].path.clone(), rename.similarity));
    }
    files.retain(Changed::exists);
    Ok(())
}

impl Changed {
    fn sides(&self) -> [Option<&Inode>; 2] {
        [self.old.as_ref(), self.new.as_ref()]
    }

    fn old_path(&self) -> &RawPath {
        self.renamed.as_ref().map_or(&self.path, |(from, _)| from)
    }

    fn exists(&self) -> bool {
        self.old.is_some() || self.new.is_some()
    }

    fn has_same_data(&self) -> bool {
        matches!(self.sides(), [Some(old), Some(new)] if old.same_data(new))
    }

    fn modes(&self) -> [Option<&'static str>; 2] {
        self.sides().map(|side| side.map(|inode| patch::git_mode(inode.mode)))
    }

    fn differs(&self) -> bool {
        let [old_mode, new_mode] = self.modes();
        old_mode != new_mode || (old_mode.is_some() && !self.has_same_data())
    }

    fn is_too_large(&self) -> bool {
        let is_large = |inode: &Inode| inode.size() > MAX_PATCHED_BYTES;
        !self.has_same_data() && self.sides().into_iter().flatten().any(is_large)
    }

    fn send(
        &self,
        state: &Held,
        options: &DiffOptions,
        unconfined: bool,
        sink: &mut impl Sink<FileDiff>,
    ) -> Result<()> {
        let (mut text, mut lines) = (Vec::new(), None);
        if (options.patch || options.stat) && !self.is_too_large() {
            let read = |inode: &Inode| match inode.is_symlink() {
                // A change of name or mode alone needs no contents.
                _ if self.has_same_data() => Ok((inode.mode, Vec::new())),
                true => Ok((inode.mode, inode.target().to_vec())),
                false => inode.content.read_all(state.chunks()).map(|bytes| (inode.mode, bytes)),
            };
            let [old, new] = self.sides().map(|side| side.map(read).transpose());
            let (old, new) = (old?, new?);
            let [old, new] = [&old, &new]
                .map(|side| side.as_ref().map(|(mode, bytes)| patch::Side { mode: *mode, bytes }));
            let renamed = self.renamed.as_ref();
            let renamed = renamed.map(|(from, n)| patch::Renamed { from, similarity: *n });
            lines = match options.patch {
                true => patch::write(&self.path, renamed, old, new, &mut text)?,
                false => patch::count(old.map_or(&[], |s| s.bytes), new.map_or(&[], |s| s.bytes)),
            };
        }
        let status = match self.sides() {
            [None, _] => ChangeStatus::Added,
            [_, None] => ChangeStatus::Deleted,
            _ if self.renamed.is_some() => ChangeStatus::Renamed,
            _ => ChangeStatus::Modified,
        };
        let [old_mode, new_mode] = self.modes().map(|mode| mode.map(str::to_owned));
        let [old_size, new_size] = self.sides().map(|side| side.map(Inode::size));
        let (old_path, similarity) = self.renamed.clone().unzip();
        sink.item(&FileDiff {
            path: self.path.clone(),
            status,
            old_path,
            similarity,
            old_mode,
            new_mode,
            old_size,
            new_size,
            lines,
            unconfined,
        })?;
        if text.is_empty() { Ok(()) } else { sink.bytes(&text) }
    }
}
