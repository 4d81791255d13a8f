//! Every key of the configuration. The parser accepts these, and the JSON Schema describes them.

use Shape::*;

pub struct Keys {
    pub name: &'static str,
    /// Where the section is, to follow "belongs".
    pub position: &'static str,
    pub keys: &'static [Key],
}

pub struct Key {
    /// As the manual spells it.
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub enum Shape {
    /// Any scalar, as written.
    Text,
    Flag,
    Number,
    Choice(&'static [&'static str]),
    Texts,
    /// A list of texts, or one alone.
    OneOrMore,
    Section(&'static Keys),
    /// A section under each of any names.
    Named(&'static Keys),
    /// A list of sections. One alone needs no `- `, and a text may stand for one.
    Items(&'static Keys),
    Workspace,
    Workspaces,
    /// Known only so that its error can say more.
    Refused,
}

macro_rules! keys {
    ($($table:ident $position:literal { $($name:literal: $shape:expr, $about:literal;)* })*) => {
        $(pub const $table: Keys = Keys {
            name: stringify!($table),
            position: $position,
            keys: &[$(Key { name: $name, shape: $shape, about: $about }),*],
        };)*
    };
}

/// Adds the keys that any item of a contract takes.
macro_rules! items {
    ($($table:ident $position:literal { $($own:tt)* })*) => {
        keys! {$($table $position {
            $($own)*
            "tier": Choice(&["required", "optional"]), "An optional item that fails is only a warning";
            "allow-symlink": Flag, "Follow symlinks in the path, and check their target";
            "health": Section(&HEALTH), "A probe in place of the test of existence";
            "rebuild": Text, "The command with which `check --rebuild` makes it again";
        })*}
    };
}

const SANDBOX_MODES: Shape = Choice(&["trusted", "workspace", "strict"]);

keys! {
    TOP "at the top level" {
        "workspace": Workspace, "One workspace";
        "workspaces": Workspaces, "Several workspaces";
    }
    WORKSPACE "directly under a workspace" {
        "name": Text, "The workspace's name; by default, its root's";
        "id": Text, "The same as `name`";
        "version": Text, "Your own label for this configuration and its contract";
        "agent": Text, "The agent's name when a command gives none";
        "root": Text, "The directory to import, relative to this file";
        "physical": Section(&PHYSICAL), "Where the files are";
        "exclude": Texts, "Patterns that are neither imported nor applied";
        "view": Section(&VIEW), "What every agent may see and change";
        "agents": Named(&AGENT), "The only agents that may work here, by name";
        "sandbox": Section(&SANDBOX), "What a command gets of the host";
        "limits": Section(&LIMITS), "How much an agent may use";
        "lifecycle": Section(&LIFECYCLE), "Snapshots, retention and the end of a task";
        "inherits": Text, "A workspace in this file, a file beside it or the store";
        "overrides": Workspace, "Changes to what is inherited";
        "required-indexes": Items(&INDEX), "Indexes that must have their entries";
        "required-toolchains": Items(&TOOLCHAIN), "Programs that must be on PATH";
        "required-files": Items(&FILE), "Paths that must exist";
        "env-pinning": Items(&PIN), "Variables that `run` takes from a fixed source";
        "cache-policy": Items(&CACHE), "Caches, their sizes and how long they last";
        "host": Items(&HOST), "What the machine must be like";
        "allow-symlink": Flag, "Follow symlinks in every item's path";
        "on-drift": Choice(&["stop", "rollback", "warn"]), "What happens when the contract breaks during a task";
        "drift-grace": Text, "How long changes must be quiet before they are checked, such as `2s`";
        "notify": Text, "A command to run when the contract breaks during a task";
    }
    PHYSICAL "under `physical`" {
        "type": Choice(&["local", "memory"]), "Where contents are kept";
        "root": Text, "The same as `root`";
    }
    VIEW "under `view`" {
        "read_write": Texts, "Patterns that can be changed; with this list, the rest is read-only";
        "ask": Texts, "Patterns that can be changed only once approved";
        "read_only": Texts, "Patterns that can be read but not changed";
        "hidden": Texts, "Patterns that do not exist for the agent";
        "default": Choice(&["read_write", "ask", "read_only", "hidden"]), "The class of unlisted paths";
        "snapshots": Flag, "Whether mounts have `.snapshots`";
    }
    AGENT "under an agent" {
        "view": Section(&VIEW), "Restrictions on top of the workspace's";
        "sandbox": Section(&SANDBOX), "Changes to the workspace's sandbox";
        "limits": Section(&LIMITS), "Limits on top of the workspace's";
    }
    SANDBOX "under `sandbox`" {
        "mode": SANDBOX_MODES, "How much of the host is in reach";
        "writable": Texts, "Host paths that can be changed";
        "readable": Texts, "Host paths that can be read";
        "network": Flag, "Whether the network is in reach";
    }
    LIMITS "under `limits`" {
        "max_size": Text, "The most bytes, such as `2GB`";
        "max_files": Number, "The most files";
        "time_limit": Text, "The longest run, such as `30m`";
        "rate_limit": Text, "The most changes a second";
    }
    LIFECYCLE "under `lifecycle`" {
        "on_task_end": Choice(&["keep", "apply", "snapshot", "archive", "destroy"]), "What follows a successful task";
        "snapshot_interval": Number, "Take a snapshot after this many changes";
        "snapshot_on_tool_call": Flag, "Take a snapshot at each reported tool call";
        "retention_days": Number, "How many days an archived workspace is kept";
        "keep_last": Number, "How many of the newest snapshots are kept";
        "keep_within": Text, "How long snapshots are kept, such as `14d`";
    }
    HEALTH "under `health`" {
        "command": Text, "A shell command that must succeed in the sandbox";
        "url": Text, "An address that must answer without an HTTP error";
        "mountpoint": Flag, "The path must be a mount that answers";
        "timeout": Text, "How long the probe may take; by default `5s`";
    }
}

items! {
    INDEX "in an item of `required-indexes`" {
        "path": Text, "A directory or a file";
        "name": Text, "Its name in reports and overrides; by default, its path";
        "min-entries": Number, "The least number of entries; by default 1";
        "count": Text, "What an entry is: `files`, `lines` or `sqlite:TABLE`";
        "version": Text, "The text of `version-file`, or a range such as `>= 4`";
        "version-file": Text, "By default, `VERSION` in the index";
    }
    TOOLCHAIN "in an item of `required-toolchains`" {
        "name": Text, "The toolchain's name";
        "binaries": OneOrMore, "Programs that must be on PATH; by default, its name";
        "version": Text, "A version such as `1.8`, or a range such as `>= 1.8, < 2`";
        "version-command": Text, "By default, the first program with `--version`";
    }
    PIN "in an item of `env-pinning`" {
        "key": Text, "The variable's name";
        "source": Text, "`env`, `file:PATH` or `STORE/PROFILE`";
        "value": Refused, "";
    }
    CACHE "in an item of `cache-policy`" {
        "name": Text, "The cache's name";
        "path": Text, "By default, `var/cache/NAME`";
        "min-free-blocks": Number, "The least number of non-empty files, once it has had them";
        "max-size": Text, "The most bytes, such as `2GB`";
        "persistence": Choice(&["cross-session", "session"]), "A `session` cache is emptied before each task";
    }
    FILE "in an item of `required-files`" {
        "path": Text, "What must exist";
        "name": Text, "Its name in reports and overrides; by default, its path";
        "type": Choice(&["file", "directory", "dir", "symlink", "socket", "fifo", "device"]), "What it must be";
        "min-size": Text, "The least bytes, such as `10MB`";
        "sha256": Text, "What `sha256sum` must print for it";
        "writable": Flag, "Whether the agent must be able to change it, or must not";
    }
    HOST "under `host`" {
        "os": OneOrMore, "`linux`, or a distribution's id such as `debian`";
        "arch": OneOrMore, "Such as `x86_64` or `arm64`";
        "container": Flag, "Whether it must be a container, or must not";
        "virtualenv": Flag, "Whether a Python environment must be active, or must not";
        "sandbox": SANDBOX_MODES, "The loosest sandbox that will do";
        "min-tmp-space": Text, "The least free space for temporary files, such as `1GB`";
        "name": Text, "Its name in reports and overrides, if there are several";
    }
}

/// Those that a misplaced key is looked for in.
pub const SECTIONS: [&Keys; 7] =
    [&TOP, &WORKSPACE, &PHYSICAL, &VIEW, &SANDBOX, &LIMITS, &LIFECYCLE];
