//! What each path in a `.git` directory is. Whatever is not listed here could make git run a program.

use crate::path::RawPath;

/// Their presence means that a command such as `git merge` or `git rebase` has stopped half way.
pub const OPERATION: [&str; 15] = [
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "BISECT_START",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_TERMS",
    "BISECT_EXPECTED_REV",
    "BISECT_ANCESTORS_OK",
    "BISECT_HEAD",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Objects,
    /// Refs in any storage, `HEAD`, their logs and `shallow`.
    Refs,
    Index,
    /// One of [`OPERATION`].
    Operation,
    /// Runs nothing, and is not worth a conflict.
    Inert,
    /// A large file's content, named by its SHA-256.
    Lfs,
    /// A lock or a cache, which means nothing in another copy.
    Local,
    /// The state of another checkout.
    Worktree,
    /// Reaches the root only when it is named.
    Guarded,
}

impl Part {
    pub fn of(path: &RawPath) -> Self {
        let path = String::from_utf8_lossy(path);
        let names = Vec::from_iter(path.split('/'));
        match names[..] {
            ["hooks", name] if name.ends_with(".sample") => Self::Inert,
            ["hooks", _, ..] => Self::Guarded,
            _ if path.ends_with(".lock") => Self::Local,
            ["objects", "info", "alternates" | "http-alternates"] => Self::Guarded,
            ["objects", ..] => Self::Objects,
            ["refs" | "logs" | "reftable", ..] | ["HEAD" | "packed-refs" | "shallow"] => Self::Refs,
            [name] if name == "index" || name.starts_with("sharedindex.") => Self::Index,
            [name, ..] if OPERATION.contains(&name) => Self::Operation,
            ["COMMIT_EDITMSG" | "MERGE_MSG" | "SQUASH_MSG" | "TAG_EDITMSG" | "NOTES_EDITMSG"]
            | ["ORIG_HEAD" | "FETCH_HEAD" | "REBASE_HEAD" | "AUTO_MERGE" | "description"]
            | ["info", "exclude" | "sparse-checkout"] => Self::Inert,
            ["lfs", "objects", _, _, _] => Self::Lfs,
            ["gc.pid" | "gc.log" | "packed-refs.new" | "MERGE_RR" | "BISECT_RUN"]
            | ["info", "refs"]
            | ["rr-cache" | "lost-found" | "fsmonitor--daemon" | "fsmonitor--daemon.ipc", ..]
            | ["lfs", "tmp" | "cache" | "logs" | "incomplete", ..] => Self::Local,
            [name] if name.starts_with("index.stash.") => Self::Local,
            ["worktrees", ..] => Self::Worktree,
            _ => Self::Guarded,
        }
    }
}

/// A replacement makes git show other commits and files than those that are there.
pub fn is_replacement(name: &RawPath) -> bool {
    name.is_within(b"refs/replace")
}

/// Whether a file of an operation is only ids, unlike a list of commands that git has yet to run.
pub fn is_inert_operation(path: &RawPath) -> bool {
    OPERATION.iter().take_while(|name| **name != "rebase-merge").any(|n| n.as_bytes() == &path[..])
}
