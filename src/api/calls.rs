//! What a client can ask. Paths in a workspace are as the user typed them; see [`Place`].
//!
//! [`Place`]: super::Place

use std::ops::Range;

use super::Environment;
use super::place::Target;
use super::replies::*;
use crate::config::WorkspaceConfig;
use crate::path::RawPath;

calls! {
    /// Creates all of the workspaces, after checking that each name is free.
    /// `env` has the values that a contract may pin, so that they are masked from the first event.
    Create { workspaces: Vec<WorkspaceConfig>, env: Environment } -> ImportProgress, Vec<Created>;

    List {
        /// With the archived and the destroyed ones.
        all: bool,
    } -> (), Vec<Summary>;

    Status {
        target: Target,
        /// The contents are measured if they have no more versions or chunks than this.
        measure_up_to: usize,
    } -> (), WorkspaceStatus;

    Mount {
        target: Target,
        /// Absolute and free of symlinks.
        dir: RawPath,
        agent: Option<String>,
        at: Option<String>,
        allow_other: bool,
        /// Whom every file seems to belong to.
        uid: Option<u32>,
        gid: Option<u32>,
        /// `serve` brings it back, until it is unmounted.
        persist: bool,
        /// Makes the directory beneath unwritable, until it is unmounted.
        guard: bool,
        /// What the contract is checked with.
        env: Environment,
        /// It shows a task's fork for a while, and after a restart would show the parent again.
        #[serde(skip)]
        is_for_task: bool,
        /// It only passes between a workspace and a task's fork, so no contract refuses it.
        #[serde(skip)]
        is_moved: bool,
    } -> (), MountInfo;

    Unmount {
        /// Absolute and free of symlinks.
        dir: RawPath,
        /// Detaches the mount even if it is in use.
        lazy: bool,
    } -> (), Unmounted;

    Snapshot {
        target: Target,
        label: Option<String>,
        pin: bool,
        /// The agent's own state, which makes it a checkpoint.
        state_base64: Option<String>,
    } -> (), SnapshotInfo;

    /// Oldest first.
    Snapshots { target: Target } -> SnapshotInfo, ();

    Pin { target: Target, reference: String, pinned: bool } -> (), SnapshotInfo;

    /// Each item is a directory that has moved, as a path in a mount. The client looks it up:
    /// until something does, a process in it is told its old path.
    Rollback {
        target: Target,
        to: String,
        /// None means the whole tree.
        paths: Vec<RawPath>,
        dry_run: bool,
        touch: bool,
    } -> RawPath, RolledBack;

    /// Each item is followed by its part of the patch, if `patch` is set.
    Diff {
        target: Target,
        from: Option<String>,
        to: Option<String>,
        paths: Vec<RawPath>,
        /// Includes the paths that git ignores.
        ignored: bool,
        /// Reads the contents, to count lines.
        stat: bool,
        patch: bool,
        /// Shows a renamed file as one deleted and one added.
        no_renames: bool,
        /// Only these of the changed files, counted from 0.
        page: Option<Range<usize>>,
    } -> FileDiff, DiffSummary;

    /// Streams a file's bytes or a symlink's target, or a directory's entries as items.
    /// The path starts at the workspace's top unless it begins with `./`, `../` or `/`.
    Show { target: Target, at: String, path: RawPath } -> ShownEntry, Shown;

    /// Streams the tree, parents first. The bytes of each `Extent` follow it.
    Export { target: Target, at: Option<String> } -> Exported, ExportSummary;

    /// Without an agent: that of the mount which holds the caller, else the workspace's own rules.
    Explain { target: Target, path: RawPath, agent: Option<String> } -> (), Explanation;

    /// Puts every event so far in the record's database, and says where that is.
    Record {
        target: Target,
        /// First seals the files that have unrecorded writes.
        seal: bool,
    } -> (), RecordInfo;

    Fsck {
        /// None checks every workspace.
        target: Option<Target>,
        full: bool,
    } -> (), FsckReport;

    Gc { dry_run: bool } -> (), GcReport;

    /// Ends the daemon, if it serves no mount.
    Stop {
        /// A service is about to take over, and will bring the persistent mounts back.
        for_service: bool,
    } -> (), ();
}
