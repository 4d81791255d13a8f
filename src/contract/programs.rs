//! The checks that run something in the sandbox: toolchains and health probes.

use std::path::Path;

use super::shell::Shell;
use super::{Check, Checked, Surroundings, excerpt};
use crate::api::Finding;
use crate::config::contract::{DEFAULT_TIMEOUT, Health, Probe, RequiredFile, Toolchain};
use crate::config::version::first_version;
use crate::error::Result;
use crate::path::{RawPath, normalize};

/// Prints a line for each argument: the program that `execvp` would pick, or nothing.
const WHICH: &str = r#"set -f; IFS=:
for name; do
    case $name in */*) dirs=. ;; *) dirs=$PATH ;; esac
    found=
    for dir in $dirs; do
        case $name in /*) file=$name ;; *) file=${dir:-.}/$name ;; esac
        if [ -f "$file" ] && [ -x "$file" ]; then found=$file; break; fi
    done
    printf '%s\n' "$found"
done"#;

const FETCH: &str =
    r#"exec curl -q --fail --silent --show-error --location --globoff -o /dev/null "$1""#;

/// A sandbox covers a file with `/dev/null`, and a directory with an empty one that is read-only.
const SHOWS: &str = r#"[ -e "$1" ] || exit
[ "$1" = /dev/null ] || [ ! "$1" -ef /dev/null ] || exit
[ ! -d "$1" ] || [ -w "$1" ] || [ "$(stat -f -c %T "$1")" != tmpfs ] || [ -n "$(ls -A "$1")" ]"#;

impl Checked {
    /// The warning for an external path that is on the host, but not in the agent's sandbox.
    pub fn out_of_sight(&self, shell: &dyn Shell) -> Result<Option<Finding>> {
        let Some(path) = &self.outside else { return Ok(None) };
        let ran = shell.run(SHOWS, &[&path.as_path().to_string_lossy()], DEFAULT_TIMEOUT)?;
        Ok(ran.status.filter(|status| !status.success()).map(|_| Finding {
            key: self.item.clone(),
            item: self.item.clone(),
            expected: format!("the agent to see {path}"),
            found: "a sandbox whose `readable` lacks it".into(),
            fix: "add it to `sandbox.readable`, if this agent needs it".into(),
            path: Some(path.clone()),
        }))
    }
}

impl Check<'_, '_> {
    pub(super) fn toolchain(&mut self, toolchain: &Toolchain, around: Surroundings) -> Result<()> {
        let Surroundings { shell, env, .. } = around;
        let Toolchain { binaries, version, version_command } = toolchain;
        let names = Vec::from_iter(binaries.iter().map(String::as_str));
        let which = shell.run(WHICH, &names, DEFAULT_TIMEOUT)?;
        let programs = Vec::from_iter(which.stdout.lines());
        for (at, name) in names.iter().enumerate() {
            match programs.get(at).filter(|program| !program.is_empty()) {
                Some(program) => self.depend_on_program(program.as_ref()),
                None if self.item.health.is_some() => {}
                None => {
                    // It may have been in the workspace, from which it can be recovered.
                    let dirs = if name.contains('/') { "" } else { env.get("PATH").unwrap_or("") };
                    dirs.split(':')
                        .for_each(|dir| self.depend_on_program(&Path::new(dir).join(name)));
                    let found = which.failure().unwrap_or("nothing".into());
                    let fix = "install it, or put it on PATH where the sandbox can read it";
                    self.violation("binaries", format!("{name} on PATH"), found, fix);
                }
            }
        }
        let program = programs.first().copied().unwrap_or_default();
        self.result.tool = Some(program.to_owned());
        if !self.result.violations.is_empty() || version.is_none() && version_command.is_none() {
            return Ok(());
        }
        let script = version_command.as_deref().unwrap_or(r#"exec "$1" --version"#);
        let ran = shell.run(script, &names[..names.len().min(1)], DEFAULT_TIMEOUT)?;
        let printed = first_version(&ran.stdout).or(first_version(&ran.stderr));
        let expected = version.as_ref().map_or("a version".into(), ToString::to_string);
        match (ran.failure(), printed) {
            (None, Some(printed)) => {
                self.result.tool = Some(format!("{program} {}", excerpt(printed)));
                if version.as_ref().is_some_and(|range| !range.admits(printed)) {
                    let found = format!("{} ({program})", excerpt(printed));
                    self.violation("version", expected, found, "put a matching one first on PATH");
                }
            }
            (failure, _) => {
                let found = failure.unwrap_or("no dotted number in its output".into());
                self.violation("version", expected, found, "mend it, or set `version-command`");
            }
        }
        Ok(())
    }

    /// A program in the workspace is watched like any path there.
    fn depend_on_program(&mut self, program: &Path) {
        let under_root = self.with.root.and_then(|root| program.strip_prefix(root.as_path()).ok());
        if let Some(path) = normalize(under_root.unwrap_or(program)) {
            self.depend_on(&RawPath::from(&path));
        }
    }

    /// Outside the workspace, the sandbox decides.
    pub(super) fn writable_on_host(
        &mut self,
        file: &RequiredFile,
        shell: &dyn Shell,
    ) -> Result<()> {
        let external = self.at.as_ref().filter(|path| path.as_path().is_absolute());
        if let Some(path) =
            external.filter(|_| file.writable.is_some() && self.result.violations.is_empty())
        {
            let ran = shell.run(
                r#"test -w "$1""#,
                &[&path.as_path().to_string_lossy()],
                DEFAULT_TIMEOUT,
            )?;
            self.writable(file.writable, ran.failure().is_none());
        }
        Ok(())
    }

    pub(super) fn probe(&mut self, health: &Health, shell: &dyn Shell) -> Result<()> {
        let (ran, expected) = match &health.probe {
            Probe::Mountpoint => return Ok(()),
            Probe::Command(command) => (
                shell.run(command, &[], health.timeout)?,
                format!("`{}` to succeed", excerpt(command)),
            ),
            Probe::Url(url) => {
                // No path is at fault, so none is restored.
                self.at = None;
                (shell.run(FETCH, &[url], health.timeout)?, format!("{url} to answer"))
            }
        };
        if let Some(failure) = ran.failure() {
            let fix = match ran.status {
                Some(_) => "mend what it probes",
                None => "mend what it probes, or raise `timeout`",
            };
            self.violation("health", expected, failure, fix);
        }
        Ok(())
    }
}
