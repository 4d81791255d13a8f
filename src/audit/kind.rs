//! The values of an event's `type` that wardfs itself records, and that no caller may.

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $text:literal,)*) => {
        $($(#[$doc])* pub const $name: &str = $text;)*
        pub const ALL: &[&str] = &[$($name),*];
    };
}

kinds! {
    OPEN = "open",
    LIST = "list",
    LOOKUP = "lookup",
    CREATE = "create",
    WRITE = "write",
    TRUNCATE = "truncate",
    SETATTR = "setattr",
    MKDIR = "mkdir",
    RMDIR = "rmdir",
    UNLINK = "unlink",
    RENAME = "rename",
    LINK = "link",
    SYMLINK = "symlink",

    IMPORT = "import",
    MOUNT = "mount",
    UNMOUNT = "unmount",
    VIEW = "view",
    APPROVE = "approve",
    DENY = "deny",
    /// Approvals pass between a workspace and a task's fork.
    HANDOVER = "handover",
    SNAPSHOT = "snapshot",
    PIN = "pin",
    EXPIRE = "expire",
    ARCHIVE = "archive",
    REVIVE = "revive",
    DESTROY = "destroy",
    ROLLBACK = "rollback",
    /// Only refused ones, on an agent socket.
    REQUEST = "request",
    RESUME = "resume",
    TASK_START = "task_start",
    TASK_END = "task_end",
    FORK = "fork",
    SYNC = "sync",
    APPLY = "apply",
    MERGE = "merge",
    UNDO = "undo",
    REDO = "redo",
    PULL = "pull",
    CHECK = "check",
    DRIFT = "drift",
    RECOVER = "recover",
    GREEN = "green",
    CACHE = "cache",
}

/// The types of commands that change the tree, many paths at once.
pub const REWRITES: [&str; 6] = [ROLLBACK, SYNC, MERGE, UNDO, REDO, PULL];

/// The types of operations that change the tree.
pub const CHANGES: [&str; 10] =
    [CREATE, WRITE, TRUNCATE, SETATTR, MKDIR, RMDIR, UNLINK, RENAME, LINK, SYMLINK];

/// Whether an event of this type carries a signature over the chain up to it.
pub fn is_signed(kind: &str) -> bool {
    matches!(kind, UNMOUNT | TASK_END | ARCHIVE | DESTROY)
}

/// Whether it is an operation that came through a mount.
pub fn is_of_files(kind: &str) -> bool {
    CHANGES.contains(&kind) || matches!(kind, OPEN | LIST | LOOKUP)
}
