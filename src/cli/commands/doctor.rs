//! `wardfs doctor`

use std::fs;
use std::os::unix::fs::MetadataExt;

use indicatif::HumanBytes;
use nix::sys::statvfs::statvfs;
use nix::unistd::geteuid;
use serde::Serialize;

use crate::cli::format::{count, pad};
use crate::cli::output::{CYAN, GREEN, RED, YELLOW};
use crate::cli::{Context, Exit, Output, mount_point};
use crate::client::{self, Client};
use crate::error::{Error, Result};
use crate::harness::{self, Setup};
use crate::home::Home;
use crate::mounts::{self, HostMount};
use crate::path::RawPath;
use crate::sandbox;

const OLDEST_KERNEL: [u32; 2] = [5, 15];
const TOO_LITTLE_SPACE: u64 = 64 << 20;
const LITTLE_SPACE: u64 = 1 << 30;

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Note,
    Warning,
    Problem,
}

impl Status {
    fn with_fix(self, message: impl Into<String>, fix: impl Into<String>) -> Result<Finding> {
        Ok(Finding { status: self, message: message.into(), fix: Some(fix.into()) })
    }
}

fn fine(message: impl Into<String>) -> Result<Finding> {
    Ok(Finding { status: Status::Ok, message: message.into(), fix: None })
}

fn problem(error: Error) -> Finding {
    let fix = error.next_step().map(String::from);
    Finding { status: Status::Problem, message: error.cause().into(), fix }
}

pub fn run(context: &mut Context) -> Result<Exit> {
    let home = context.home()?;
    let findings = [
        ("fuse", fuse()),
        ("allow_other", allow_other()),
        ("kernel", kernel()),
        ("namespaces", for_run(sandbox::check_namespaces(), "`run` can make its namespaces")),
        ("bubblewrap", for_run(sandbox::check_bubblewrap(), "it can confine a command")),
        ("store", store(&home)),
        ("space", space(&home)),
        ("mounts", dead_mounts(&home)),
        ("hooks", hooks()),
    ];
    let checks =
        findings.map(|(name, found)| Check { name, finding: found.unwrap_or_else(problem) });
    let ok = checks.iter().all(|check| check.finding.status != Status::Problem);
    let report = Report { ok, checks: checks.into() };
    context.report_check(&report, ok, |out| report.checks.iter().try_for_each(|c| print(out, c)))
}

fn print(out: &mut Output, Check { name, finding }: &Check) -> Result<()> {
    let (style, status) = match finding.status {
        Status::Ok => (GREEN, "ok"),
        Status::Note => (CYAN, "note"),
        Status::Warning => (YELLOW, "warning"),
        Status::Problem => (RED, "problem"),
    };
    out.styled(style, pad(status, 9))?;
    out.line(format_args!("{name:13}{}", finding.message))?;
    finding.fix.iter().try_for_each(|fix| out.line(format_args!("{:22}fix: {fix}", "")))
}

fn fuse() -> Result<Finding> {
    match mounts::check_fuse() {
        Err(_) if sandbox::agent_socket().is_some() => Status::Note.with_fix(
            "an agent's sandbox cannot mount, and need not",
            "to check the machine, run `wardfs doctor` outside it",
        ),
        checked => checked.and_then(|()| fine("this user can mount")),
    }
}

fn allow_other() -> Result<Finding> {
    let settings = fs::read_to_string("/etc/fuse.conf").unwrap_or_default();
    if geteuid().is_root() || settings.lines().any(|line| line.trim() == "user_allow_other") {
        return fine("`mount --allow-other` is permitted");
    }
    Status::Note.with_fix(
        "only root may use `mount --allow-other`",
        "if you need it, add the line `user_allow_other` to /etc/fuse.conf",
    )
}

fn kernel() -> Result<Finding> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let release = release.trim();
    if is_supported(release) {
        return fine(format!("Linux {release}"));
    }
    let [major, minor] = OLDEST_KERNEL;
    let fix = format!("upgrade to {major}.{minor} or later");
    Status::Problem.with_fix(format!("Linux {release} is too old"), fix)
}

fn is_supported(release: &str) -> bool {
    let numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse::<u32>().ok());
    numbers.ge(OLDEST_KERNEL)
}

/// Only `run` needs these, so their lack leaves `mount` working.
fn for_run(checked: Result<()>, message: &str) -> Result<Finding> {
    checked.map_or_else(
        |error| Ok(Finding { status: Status::Warning, ..problem(error) }),
        |()| fine(message),
    )
}

fn store(home: &Home) -> Result<Finding> {
    let path = RawPath::from(home.dir());
    client::check_location(home)?;
    if !client::store_exists(home)? {
        return fine(format!("the first `run` or `create` will make it in {path}"));
    }
    let mode = fs::metadata(home.dir())?.mode() & 0o777;
    if mode & 0o077 == 0 {
        return fine(path.to_string());
    }
    Status::Problem.with_fix(
        format!("{path} has mode {mode:o}, which lets other users in"),
        "give it mode 700 with chmod",
    )
}

fn space(home: &Home) -> Result<Finding> {
    let disk = statvfs(&client::nearest_existing(home.dir()))?;
    let free = disk.blocks_available().saturating_mul(disk.fragment_size());
    let message = format!("{} free for the store", HumanBytes(free));
    let status = match free {
        ..TOO_LITTLE_SPACE => Status::Problem,
        TOO_LITTLE_SPACE..LITTLE_SPACE => Status::Warning,
        _ => return fine(message),
    };
    status.with_fix(message, "run `wardfs gc`, free some space, or set WARDFS_HOME to another disk")
}

fn dead_mounts(home: &Home) -> Result<Finding> {
    let source = mounts::source(home).ok();
    let is_ours = |mount: &HostMount| Some(&mount.source) == source.as_ref();
    let mut found = mounts::list()?;
    found.retain(mount_point::is_dead);
    if found.is_empty() {
        return fine("none is dead");
    }
    if found.iter().any(is_ours) {
        // A daemon clears its store's dead mounts as it starts.
        Client::connect_if_store_exists(home)?;
    }
    let left = Vec::from_iter(found.iter().filter(|mount| mount_point::is_dead(mount)));
    let paths = Vec::from_iter(found.iter().map(|mount| {
        format!("{}{}", mount.path, if left.contains(&mount) { "" } else { " (now cleared)" })
    }));
    let message = format!("{}: {}", count(found.len() as u64, "dead mount"), paths.join(", "));
    if left.is_empty() {
        return Status::Warning.with_fix(message, "mount again what you need");
    }
    // Another store's dead mount does not stand in this one's way.
    let status = if left.into_iter().any(is_ours) { Status::Problem } else { Status::Warning };
    status.with_fix(message, "run `wardfs unmount` on each that is left")
}

fn hooks() -> Result<Finding> {
    let dir = super::hooks::project_dir().unwrap_or_default();
    let (mut sound, mut faults, mut fixes) = (Vec::new(), Vec::new(), Vec::new());
    for harness in harness::ALL {
        let (setups, name) = (harness.setups(&dir), harness.name);
        for Setup { file, is_users, fault } in &setups {
            let Some(fault) = fault else { continue };
            faults.push(format!("those in {file} {fault}"));
            let flag = if *is_users { "" } else { " --project" };
            fixes.push(format!("run `wardfs hooks install {name}{flag}`"));
        }
        if let [first, .., last] = &setups[..] {
            faults.push(format!("those in {} are doubled in {}", first.file, last.file));
            let flag = if first.is_users { "" } else { " --project" };
            fixes.push(format!("run `wardfs hooks uninstall {name}{flag}`"));
        }
        sound.extend((!setups.is_empty()).then_some(name));
    }
    match (&faults[..], &sound[..]) {
        ([], []) => fine("none are installed; `run` needs none"),
        ([], _) => fine(format!("installed for {}", sound.join(", "))),
        _ => Status::Warning.with_fix(faults.join("; "), fixes.join("; ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_releases_compare_as_numbers() {
        assert!(["5.15.0-91-generic", "5.15", "6.1-rc2", "10.0.1"].into_iter().all(is_supported));
        assert!(!["5.4.200", "5.14.0-362.el9", "4.19.0"].into_iter().any(is_supported));
    }
}
