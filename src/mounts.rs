//! The host's mount table, and unmounting.
//!
//! Nothing here stats or opens a mount point, so a dead or hung mount cannot block it, and the
//! daemon never calls into itself.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{AccessFlags, access, geteuid};

use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::{MOST_SYMLINKS, Printable, RawPath};

const TABLE: &str = "/proc/self/mountinfo";
const FUSERMOUNT: &str = "fusermount3";
const INSTALL_FUSE: &str = "install the fuse3 package";
/// How many of a busy mount's processes a message names.
const USERS_NAMED: usize = 8;

/// The mount source of a store's mounts. It stays the same when the store is renamed.
pub fn source(home: &Home) -> Result<String> {
    let dir = fs::metadata(home.dir())
        .context(|| format!("cannot read the store {}", RawPath::from(home.dir())))?;
    Ok(format!("wardfs:{}-{}", dir.dev(), dir.ino()))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostMount {
    pub path: RawPath,
    pub fstype: String,
    pub source: String,
    /// The directory of its filesystem that it shows.
    pub subtree: RawPath,
    pub major: u32,
    /// The minor number of its device, which for FUSE names the connection.
    pub minor: u32,
}

impl HostMount {
    pub fn is_wardfs(&self) -> bool {
        self.fstype == "fuse.wardfs"
    }
}

/// The mounts in this process's namespace. Of two at one path, the later covers the earlier.
pub fn list() -> Result<Vec<HostMount>> {
    let table = fs::read(TABLE).context(|| format!("cannot read {TABLE}"))?;
    Ok(table.split(|&byte| byte == b'\n').filter_map(parse_line).collect())
}

/// Tells whether anything has been mounted or unmounted since it was made.
pub struct TableWatch(File);

impl TableWatch {
    pub fn new() -> Result<Self> {
        File::open(TABLE).map(Self).context(|| format!("cannot read {TABLE}"))
    }

    pub fn has_seen_change(self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO) == Ok(1)
    }
}

/// Where to look for a program that is to run unconfined: `PATH`, less its relative directories and
/// those in a wardfs mount, which an agent can fill.
pub fn unconfined_path() -> Option<OsString> {
    let (search, table) = (env::var_os("PATH")?, list().unwrap_or_default());
    let is_sound = |dir: &PathBuf| dir.is_absolute() && !leads_into_wardfs(dir, &table, 0);
    let dirs = env::split_paths(&search).filter(is_sound);
    // An empty one would mean the current directory.
    env::join_paths(dirs).ok().filter(|path| !path.is_empty())
}

/// Follows symlinks name by name, so that it stops at the mount without entering it.
fn leads_into_wardfs(path: &Path, table: &[HostMount], followed: usize) -> bool {
    let (mut at, mut rest) = (PathBuf::new(), path.components());
    while let Some(name) = rest.next() {
        if name == Component::ParentDir {
            at.pop();
            continue;
        }
        at.push(name);
        if table.iter().any(|mount| mount.is_wardfs() && mount.path.as_path() == at) {
            return true;
        } else if let Ok(target) = fs::read_link(&at) {
            at.pop();
            let onward = at.join(target).join(rest.as_path());
            return followed == MOST_SYMLINKS || leads_into_wardfs(&onward, table, followed + 1);
        }
    }
    false
}

/// The topmost mount at exactly `path`.
pub fn at(path: &RawPath) -> Result<Option<HostMount>> {
    Ok(list()?.into_iter().rfind(|mount| mount.path == *path))
}

fn parse_line(line: &[u8]) -> Option<HostMount> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (major, minor) = str::from_utf8(fields.nth(2)?).ok()?.split_once(':')?;
    let (major, minor) = (major.parse().ok()?, minor.parse().ok()?);
    let (subtree, path) = (RawPath(unescape(fields.next()?)), RawPath(unescape(fields.next()?)));
    let mut after_options = fields.skip_while(|field| *field != b"-").skip(1);
    let mut text = || Some(String::from_utf8_lossy_owned(unescape(after_options.next()?)));
    Some(HostMount { path, fstype: text()?, source: text()?, subtree, major, minor })
}

fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        let (byte, rest) = match field {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        field = rest;
    }
}

/// Removes the mount at `path`. With `lazy`, detaches it even if it is in use.
pub fn unmount(path: &Path, lazy: bool) -> Result<()> {
    let mut flags = MntFlags::UMOUNT_NOFOLLOW;
    flags.set(MntFlags::MNT_DETACH, lazy);
    match umount2(path, flags) {
        Err(Errno::EPERM) => unmount_unprivileged(path, lazy),
        Err(Errno::EBUSY) => Err(busy(path)),
        Err(Errno::EINVAL | Errno::ENOENT) => Err(not_mounted(&path.into())),
        other => other.context(|| format!("cannot unmount {}", RawPath::from(path))),
    }
}

/// Removes a mount whose daemon has died. A last thread of the daemon may be stuck in the kernel,
/// keeping callers waiting, so the connection is aborted in each way that this user may.
pub fn clear(dead: &HostMount) -> Result<()> {
    abort(dead);
    let force = MntFlags::UMOUNT_NOFOLLOW | MntFlags::MNT_FORCE | MntFlags::MNT_DETACH;
    umount2(dead.path.as_path(), force).or_else(|_| unmount(dead.path.as_path(), true))
}

/// Ends a mount in every namespace that has it, if the host lets this user.
pub fn abort(mount: &HostMount) {
    drop(fs::write(format!("/sys/fs/fuse/connections/{}/abort", mount.minor), "1"));
}

fn unmount_unprivileged(path: &Path, lazy: bool) -> Result<()> {
    let output = Command::new(FUSERMOUNT)
        .args([if lazy { "-uz" } else { "-u" }, "--"])
        .arg(path)
        .env_remove("PATH")
        .envs(unconfined_path().map(|path| ("PATH", path)))
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .map_err(|error| no_fuse(format!("cannot run {FUSERMOUNT}: {error}"), INSTALL_FUSE))?;
    let complaint = output.stderr.trim_ascii();
    if output.status.success() {
        Ok(())
    } else if complaint.ends_with(b" busy") {
        // Its exit status is the same for every failure.
        Err(busy(path))
    } else {
        let cause = format!("cannot unmount {}: {}", RawPath::from(path), Printable(complaint));
        Err(Error::new(Reason::Io, cause))
    }
}

pub fn not_mounted(path: &RawPath) -> Error {
    Error::new(Reason::NotMounted, format!("no workspace is mounted at {path}"))
        .hint("`wardfs list` shows the mounts")
}

fn busy(path: &Path) -> Error {
    let users = users(path);
    let mut cause = format!("{} is in use", RawPath::from(path));
    for (index, (pid, name)) in users.iter().take(USERS_NAMED).enumerate() {
        cause += &format!("{} {name} (pid {pid})", if index == 0 { " by" } else { "," });
    }
    if users.len() > USERS_NAMED {
        cause += &format!(" and {} more", users.len() - USERS_NAMED);
    }
    Error::new(Reason::MountBusy, cause)
        .hint("leave it and close its files, or detach it with `wardfs unmount --lazy`")
        .detail("pids", Vec::from_iter(users.into_keys()))
}

/// The names, by pid, of the visible processes with a directory, program or file in `mount`.
pub fn users(mount: &Path) -> BTreeMap<u32, String> {
    let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
    let user = |process: fs::DirEntry| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let dir = process.path();
        let files = entries(&dir.join("fd")).map(|entry| entry.path());
        let mut links = ["cwd", "root", "exe"].map(|name| dir.join(name)).into_iter().chain(files);
        links.find(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(mount)))?;
        let name = fs::read(dir.join("comm")).ok()?;
        Some((pid, Printable(name.trim_ascii_end()).to_string()))
    };
    entries(Path::new("/proc")).filter_map(user).collect()
}

/// Checks that this user can mount a FUSE filesystem.
pub fn check_fuse() -> Result<()> {
    File::options().read(true).write(true).open("/dev/fuse").map_err(unusable_device)?;
    let search = env::var_os("PATH").unwrap_or_default();
    let installed = |dir: &Path| access(&dir.join(FUSERMOUNT), AccessFlags::X_OK).is_ok();
    if geteuid().is_root() || env::split_paths(&search).any(|dir| installed(&dir)) {
        return Ok(());
    }
    Err(no_fuse(
        format!("{FUSERMOUNT} is not on PATH, and only root mounts without it"),
        INSTALL_FUSE,
    ))
}

fn unusable_device(error: io::Error) -> Error {
    let fix = match error.kind() {
        ErrorKind::PermissionDenied => "as root, run `chmod 666 /dev/fuse`",
        _ => "as root, run `modprobe fuse`",
    };
    no_fuse(
        format!("FUSE is unavailable: cannot open /dev/fuse: {error}"),
        &format!("{fix}, or start the container with `--device /dev/fuse --cap-add SYS_ADMIN`"),
    )
}

fn no_fuse(cause: String, fix: &str) -> Error {
    Error::new(Reason::NoFuse, cause).hint(fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_as_bytes_past_its_optional_fields() {
        let line =
            b"9 1 0:5 / /a\\040b\\012\\134040\xFF rw shared:1 master:2 - fuse.wardfs wardfs:1-2 rw";
        let mount = parse_line(line).unwrap();
        assert_eq!(mount.path.0, b"/a b\n\\040\xFF");
        assert_eq!(mount.source, "wardfs:1-2");
        assert!(mount.is_wardfs());
        assert_eq!(parse_line(b""), None);
    }

    #[test]
    fn a_busy_mount_names_the_processes_with_files_in_it() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().canonicalize().unwrap();
        assert!(users(&path).is_empty());
        let _open = File::create(path.join("file")).unwrap();
        assert!(users(&path).contains_key(&std::process::id()));
    }
}
