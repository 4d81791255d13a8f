//! Confines a command to a workspace, with bubblewrap. `docs/security.md` says what that achieves.

mod aliases;
mod guarded;
mod home_dir;
mod layout;
mod probe;
mod restrict;
mod supervised;
mod supervisor;
mod terminal;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::unistd::{AccessFlags, access, geteuid};

pub use self::home_dir::make as make_mount_point;
pub use self::probe::{check_bubblewrap, check_namespaces, explain_failure, find_bubblewrap};
pub use self::supervised::{Finish, Signals, Supervised};
pub use self::supervisor::supervise;

use self::layout::Layout;
use self::restrict::{Isolation, Restrictions};
use crate::config::{SandboxConfig, SandboxMode};
use crate::error::{Reason, Result};
use crate::home::Home;

const SOCKET_VARIABLE: &str = "WARDFS_SOCKET";
/// Where a sandbox has its agent socket, this program, and a workspace that has no root.
const SOCKET: &str = "/run/wardfs/agent.sock";
pub const PROGRAM: &str = "/run/wardfs/bin/wardfs";
pub const ROOTLESS_TOP: &str = "/run/wardfs/workspace";

/// With these, root unpacks archives and works in a user's project as it would outside.
const ROOT_KEEPS: [&str; 3] = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"];

#[derive(Clone, Copy)]
pub struct Confinement<'a> {
    pub config: &'a SandboxConfig,
    pub home: &'a Home,
    /// What the command sees in the root's place.
    pub mount: &'a Path,
    pub root: Option<&'a Path>,
    /// Where it starts, from the workspace's top.
    pub dir: &'a Path,
    pub socket: Option<&'a Path>,
    /// Host paths, each with the place where the command sees it, read-only.
    pub lent: &'a [(PathBuf, PathBuf)],
}

impl Confinement<'_> {
    fn is_trusted(&self) -> bool {
        self.config.mode() == SandboxMode::Trusted
    }

    /// Where the command sees the workspace.
    pub fn top(&self) -> &Path {
        self.root.unwrap_or(if self.is_trusted() { self.mount } else { ROOTLESS_TOP.as_ref() })
    }
}

/// Add a program and its arguments to this. Unless the mode is `trusted`, killing the child kills
/// all that it started, and so does the end of the thread that spawned it. If it cannot be
/// spawned, [`explain_failure`] says why.
pub fn command(confinement: &Confinement) -> Result<Command> {
    let mut command = bubblewrap(confinement)?;
    command.arg("--");
    Ok(command)
}

/// Like [`command`], with the workspace read-only.
pub fn read_only_command(confinement: &Confinement) -> Result<Command> {
    let mut command = bubblewrap(confinement)?;
    command.arg("--remount-ro").arg(confinement.top()).arg("--");
    Ok(command)
}

/// Bubblewrap fails if a mount point is removed while it starts, as that of each run is at its end.
/// So a sandbox that did not come up is tried again if the host's mounts have changed meanwhile.
pub fn despite_unmounts<T>(mut start: impl FnMut() -> Result<T>) -> Result<T> {
    const SECOND_TRIES: usize = 8;
    // A sandbox that hangs has another fault, and is not waited for again.
    const FAILS_WITHIN: Duration = Duration::from_secs(10);
    for _ in 0..SECOND_TRIES {
        let (table, began) = (crate::mounts::TableWatch::new()?, Instant::now());
        match start() {
            Err(error)
                if error.reason() == Reason::NoSandbox
                    && began.elapsed() < FAILS_WITHIN
                    && table.has_seen_change() => {}
            started => return started,
        }
    }
    start()
}

fn bubblewrap(confinement: &Confinement) -> Result<Command> {
    let top = confinement.top();
    let writable = confinement.config.writable.iter().map(|path| path.as_path());
    let loose = writable.chain([top]).filter_map(|path| path.canonicalize().ok());
    let mut command = Command::new(probe::find_bubblewrap_outside(loose.collect())?);
    let mut isolation = None;
    if confinement.is_trusted() {
        command.args(["--dev-bind", "/", "/", "--bind"]).args([confinement.mount, top]);
        for (source, place) in confinement.lent {
            command.arg("--ro-bind").args([source, place]);
        }
    } else {
        command.args(["--die-with-parent", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]);
        let kept = ROOT_KEEPS.iter().filter(|_| geteuid().is_root());
        command.args(kept.flat_map(|capability| ["--cap-add", capability]));
        let layout = Layout::new(confinement)?;
        command.args(layout.arguments());
        isolation = Some(Isolation::new(&layout.foreign_mounts, &layout.fixed_links)?);
        command.args(["--setenv", "PATH"]).arg(search_path());
        command
            .args(env::var_os("TMPDIR").into_iter().flat_map(|_| ["--setenv", "TMPDIR", "/tmp"]));
    }
    command.args((!confinement.config.has_network()).then_some("--unshare-net"));
    command.arg("--chdir").arg(top.join(confinement.dir).components().as_path());
    match confinement.socket {
        Some(socket) if confinement.is_trusted() => command.env(SOCKET_VARIABLE, socket),
        Some(_) => command.env(SOCKET_VARIABLE, SOCKET),
        None => command.env_remove(SOCKET_VARIABLE),
    };
    // No process of the sandbox may keep a directory in the real root.
    command.current_dir("/");
    let restrictions = Restrictions::new(isolation)?;
    // SAFETY: `apply` only makes system calls, which is allowed between fork and exec.
    unsafe { command.pre_exec(move || restrictions.apply()) };
    Ok(command)
}

/// Ends with a directory that has `wardfs`, whose own may be out of the sandbox's sight.
fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    path.push(":");
    path.push(Path::new(PROGRAM).with_file_name("").components().as_path());
    path
}

/// The agent socket that this process should use in place of the store. Harnesses clear the
/// environment of their hooks and tools, so a sandbox's is also found without it.
pub fn agent_socket() -> Option<PathBuf> {
    let named = env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    named.or_else(|| Path::new(PROGRAM).exists().then(|| SOCKET.into()))
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    on_path(name).next()
}

/// The programs of that name, first to last.
fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let search = crate::mounts::unconfined_path();
    let paths = Vec::from_iter(search.iter().flat_map(env::split_paths).map(|dir| dir.join(name)));
    paths.into_iter().filter(|path| access(path, AccessFlags::X_OK).is_ok())
}
