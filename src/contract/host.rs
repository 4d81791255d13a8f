//! `host`: the machine and the sandbox that an agent would run in.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;

use indicatif::HumanBytes;

use super::{Check, Surroundings, dotenv};
use crate::api::Environment;
use crate::config::contract::{DEFAULT_TIMEOUT, Host};
use crate::error::Result;
use crate::path::RawPath;

const ELSEWHERE: &str = "run it on a machine that fits";

impl Check<'_, '_> {
    pub(super) fn host(&mut self, host: &Host, around: Surroundings) -> Result<()> {
        self.one_of("os", &host.os, &systems());
        self.one_of("arch", &host.arch, &architectures());
        let word = |is, what| format!("{} {what}", if is { "a" } else { "no" });
        if let Some(expected) =
            host.container.filter(|expected| *expected != is_container(around.env))
        {
            self.violation(
                "container",
                word(expected, "container"),
                word(!expected, "container"),
                ELSEWHERE,
            );
        }
        if let Some(expected) =
            host.virtualenv.filter(|expected| *expected != self.has_virtualenv(around.env))
        {
            let fix = if expected { "activate it first" } else { "deactivate it first" };
            let [expected, found] = [expected, !expected].map(|is| word(is, "virtual environment"));
            self.violation("virtualenv", expected, found, fix);
        }
        let mode = around.shell.mode();
        if let Some(least) = host.sandbox.filter(|least| mode < *least) {
            let fix = format!("set `sandbox.mode: {least}`");
            self.violation("sandbox", format!("at least {least}"), mode, &fix);
        }
        if let Some(least) = host.min_tmp_space {
            let script = r#"exec stat -f -c '%a %S' "${TMPDIR:-/tmp}""#;
            let ran = around.shell.run(script, &[], DEFAULT_TIMEOUT)?;
            let numbers = ran.stdout.split_whitespace().map(|word| word.parse().unwrap_or(0));
            let free = numbers.reduce(u64::saturating_mul).unwrap_or(0);
            if free < least {
                let found = ran.failure().unwrap_or(HumanBytes(free).to_string());
                let expected = format!("at least {}", HumanBytes(least));
                self.violation("min-tmp-space", expected, found, "free some temporary space");
            }
        }
        Ok(())
    }

    fn one_of(&mut self, setting: &str, expected: &[String], names: &[String]) {
        let fits = |wanted: &String| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        if !expected.is_empty() && !expected.iter().any(fits) {
            self.violation(setting, expected.join(" or "), names.join(", "), ELSEWHERE);
        }
    }

    /// One whose directory is gone is still named by a shell that activated it.
    fn has_virtualenv(&mut self, env: &Environment) -> bool {
        [("VIRTUAL_ENV", "pyvenv.cfg"), ("CONDA_PREFIX", "conda-meta")].iter().any(
            |(variable, mark)| {
                let mark = env.get(variable).map(|dir| RawPath::from(&Path::new(dir).join(mark)));
                mark.is_some_and(|mark| {
                    self.follow(&mark, [true; 2]).is_ok_and(|found| found.entry.is_some())
                })
            },
        )
    }
}

/// The kernel's name and the distribution's.
fn systems() -> Vec<String> {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    [OS.to_owned()].into_iter().chain(dotenv::value(&release, "ID").ok().flatten()).collect()
}

/// As Rust and `uname` say it, and as Debian and Docker do.
fn architectures() -> Vec<String> {
    let other = match ARCH {
        "x86_64" => Some("amd64"),
        "aarch64" => Some("arm64"),
        _ => None,
    };
    [ARCH].into_iter().chain(other).map(String::from).collect()
}

fn is_container(env: &Environment) -> bool {
    let marks = ["/.dockerenv", "/run/.containerenv", "/run/systemd/container"];
    marks.iter().any(|mark| Path::new(mark).exists())
        || ["container", "KUBERNETES_SERVICE_HOST"].iter().any(|name| env.get(name).is_some())
}
