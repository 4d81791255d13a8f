//! Whether this host can confine a command, and what to change if it cannot.

use std::fmt::Display;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::home_dir;
use super::restrict::Isolation;
use crate::error::{Error, Reason, Result};
use crate::mounts::{self, HostMount};
use crate::path::Printable;

/// A sysctl, the value with which it forbids namespaces, and the fix.
const SWITCHES: [(&str, &str, &str); 4] = [
    ("user.max_user_namespaces", "0", "as root, run `sysctl user.max_user_namespaces=15000`"),
    ("user.max_mnt_namespaces", "0", "as root, run `sysctl user.max_mnt_namespaces=15000`"),
    ("kernel.unprivileged_userns_clone", "0", "as root, set it to 1 with `sysctl`"),
    (
        "kernel.apparmor_restrict_unprivileged_userns",
        "1",
        "as root, give wardfs an AppArmor profile with `userns,`; docs/run.md has one",
    ),
];

pub fn find_bubblewrap() -> Result<PathBuf> {
    find_bubblewrap_outside(Vec::new())
}

/// It runs unconfined, so none is taken that a command could have put in place: in `loose`, in a
/// wardfs mount or among the tools' state, or by way of a symlink there.
pub(super) fn find_bubblewrap_outside(mut loose: Vec<PathBuf>) -> Result<PathBuf> {
    let table = mounts::list()?.into_iter().filter(HostMount::is_wardfs);
    loose.extend(table.map(|mount| mount.path.as_path().to_owned()).chain(home_dir::shared()));
    let is_loose = |path: &Path| {
        let mut way = path.ancestors().filter_map(|step| step.canonicalize().ok());
        way.any(|real| loose.iter().any(|dir| real.starts_with(dir)))
    };
    // Whoever may write the system's own has no need of a trick.
    let is_sound = |path: &PathBuf| path.parent() == Some("/usr/bin".as_ref()) || !is_loose(path);
    super::on_path("bwrap").find(is_sound).ok_or_else(|| {
        Error::new(Reason::NoSandbox, "bubblewrap, which confines the command, is not on PATH")
            .hint("install the bubblewrap package")
    })
}

/// The error for a sandbox that did not come up.
pub fn explain_failure(what: impl Display) -> Error {
    let cause = format!("the sandbox's namespaces cannot be set up: {what}");
    let is_set = |(name, value, _): &&(&str, &str, &str)| {
        let path = format!("/proc/sys/{}", name.replace('.', "/"));
        fs::read_to_string(path).is_ok_and(|text| text.trim() == *value)
    };
    match SWITCHES.iter().find(is_set) {
        Some((name, value, fix)) => {
            Error::new(Reason::NoSandbox, format!("{cause}; {name} is {value}")).hint(*fix)
        }
        None => Error::new(Reason::NoSandbox, cause).hint(
            "allow user namespaces; start a container with `--security-opt seccomp=unconfined \
             --security-opt apparmor=unconfined --security-opt systempaths=unconfined`",
        ),
    }
}

/// Tries it in a child, since sysctls, seccomp and security modules can each forbid it.
pub fn check_namespaces() -> Result<()> {
    let mut probe = Command::new(std::env::current_exe()?);
    let isolation = Isolation::new(&[], &[])?;
    // SAFETY: `enter` only makes system calls, which is allowed between fork and exec.
    unsafe { probe.pre_exec(move || isolation.enter()) };
    probe.arg("--version").stdout(Stdio::null()).status().map(drop).map_err(explain_failure)
}

pub fn check_bubblewrap() -> Result<()> {
    let mut probe = Command::new(find_bubblewrap()?);
    probe.args(["--ro-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--", "true"]);
    let output = probe.stdin(Stdio::null()).output()?;
    let complaint = Printable(output.stderr.trim_ascii());
    if output.status.success() { Ok(()) } else { Err(explain_failure(complaint)) }
}
