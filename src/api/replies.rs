//! What the daemon answers. With `--json`, commands print these as they are.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lifecycle::{Phase, Space};
use super::place::Place;
use crate::audit::{Head, Identity};
use crate::config::Class;
use crate::path::RawPath;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImportProgress {
    pub name: String,
    pub files: u64,
    pub bytes: u64,
    /// Found so far: it grows while the scan runs ahead of the reading.
    pub total_files: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Created {
    pub name: String,
    pub id: String,
    pub root: Option<RawPath>,
    pub files: u64,
    pub bytes: u64,
    /// The secret files that are hidden by default.
    pub secrets: Vec<RawPath>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub id: String,
    pub root: Option<RawPath>,
    pub created: Timestamp,
    /// The time of the last saved event.
    pub updated: Timestamp,
    pub state: Phase,
    pub head_seq: u64,
    pub mounts: Vec<MountInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceStatus {
    #[serde(flatten)]
    pub summary: Summary,
    pub daemon_pid: u32,
    pub audit_db: RawPath,
    pub store: RawPath,
    pub snapshots: u64,
    pub last_snapshot: Option<SnapshotInfo>,
    /// When `retention_days` will destroy an archive.
    pub expires: Option<Timestamp>,
    pub in_memory: bool,
    pub space: Space,
    pub contract: Option<super::Verdict>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MountInfo {
    pub workspace: String,
    pub path: RawPath,
    pub agent: String,
    /// The event after which a read-only mount is frozen.
    pub at: Option<u64>,
    pub allow_other: bool,
    /// Its agent socket. The mount that runs share has none, since each has its own.
    pub socket: Option<RawPath>,
    pub persist: bool,
    /// What the check of the contract had to say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unmounted {
    pub path: RawPath,
    /// Its daemon had died, or it was gone already.
    pub was_dead: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SnapshotInfo {
    pub id: String,
    pub seq: u64,
    pub label: Option<String>,
    #[schemars(with = "String")]
    pub ts: Timestamp,
    /// What made it: `base`, `manual`, `interval` or `rollback`.
    pub cause: String,
    pub pinned: bool,
    /// Why it is kept, in words.
    pub kept: String,
    /// When that reason ends, if time ends it. Only a list of snapshots gives this.
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    Added,
    Deleted,
    Modified,
    /// Only in a diff.
    Renamed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PathChange {
    pub path: RawPath,
    pub status: ChangeStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RolledBack {
    /// The event whose state was restored.
    pub to: u64,
    /// The snapshot that reverses this rollback; none in a dry run.
    pub undo: Option<String>,
    pub dry_run: bool,
    pub changes: Vec<PathChange>,
    /// The directories in use that went back to another path.
    #[serde(skip)]
    pub moved: Vec<RawPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FileDiff {
    pub path: RawPath,
    pub status: ChangeStatus,
    /// Where a renamed file was, and how many percent of it stayed the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_path: Option<RawPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub similarity: Option<u8>,
    /// As git writes them: `100644`, `100755` or `120000`.
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    pub old_size: Option<u64>,
    pub new_size: Option<u64>,
    /// None for a binary file, and when the contents were not read.
    pub lines: Option<LineCounts>,
    /// It would later run outside the sandbox, so it is applied only when named.
    pub unconfined: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LineCounts {
    pub added: u64,
    pub removed: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiffSummary {
    /// The changed files, with those outside the `page`.
    pub files: usize,
    /// Changed files that were left out because git ignores them.
    pub ignored: u64,
    /// Those that were left out of a comparison with base because they are under `exclude`.
    pub excluded: u64,
    /// What happened in the `.git` directories, whose files a diff leaves out.
    pub repositories: Vec<RepositoryDiff>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RepositoryDiff {
    /// Of its `.git` directory.
    pub path: RawPath,
    pub removed: bool,
    pub refs: Vec<RefChange>,
    /// The newest of the commits that its branches have gained, newest first.
    pub commits: Vec<CommitInfo>,
    pub more_commits: bool,
    /// Its changed hooks, configuration and the like, which are applied only when named.
    pub unconfined: Vec<RawPath>,
    /// Why its refs or commits could not be read.
    pub problem: Option<String>,
}

/// Each target is an object's id or another ref's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefChange {
    pub name: RawPath,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitInfo {
    pub id: String,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    Special,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownEntry {
    pub name: RawPath,
    pub kind: FileKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    pub path: RawPath,
    pub seq: u64,
    pub kind: FileKind,
    pub size: u64,
    pub content: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exported {
    /// The first is the top directory, with the empty path.
    Node(ExportedNode),
    /// Another name for a file that came earlier.
    HardLink { path: RawPath, first: RawPath },
    /// The next bytes belong at this offset of the last node; what no extent covers is a hole.
    Extent { offset: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportedNode {
    pub path: RawPath,
    /// As in `st_mode`, with the file type.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub rdev: u32,
    pub size: u64,
    pub atime: Timestamp,
    pub mtime: Timestamp,
    pub target: Option<RawPath>,
    pub xattrs: Vec<(RawPath, Vec<u8>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExportSummary {
    pub seq: u64,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub path: RawPath,
    /// Whose view it is; none for the workspace's own rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub class: Class,
    /// As refusals in the record name it.
    pub rule: String,
    pub exists: bool,
    /// The other hard link whose rule is the strictest, if that decides.
    pub via: Option<RawPath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordInfo {
    pub identity: Identity,
    pub audit_db: RawPath,
    /// Where the store knows the chain to have reached; the database may since have grown.
    pub head: Head,
    pub place: Place,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FsckReport {
    pub ok: bool,
    pub full: bool,
    pub workspaces: u64,
    pub versions: u64,
    pub chunks: u64,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub workspace: Option<String>,
    pub path: Option<RawPath>,
    /// Whether the live tree is hit.
    pub live: bool,
    /// The ids of the snapshots that are hit.
    pub snapshots: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GcReport {
    pub dry_run: bool,
    pub versions: u64,
    pub chunks: u64,
    pub bytes: u64,
}
