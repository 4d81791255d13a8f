//! The `wardfs.yaml` that `init` proposes for a project.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::dry_run::DryRun;
use crate::config::contract::{Item, Need, Toolchain};
use crate::config::version::VersionRange;
use crate::config::{self, Contract, WorkspaceConfig};
use crate::git;
use crate::path::{Printable, RawPath};
use crate::view::secrets::{SAMPLE_BYTES, is_secret, may_be_secret};

const MOST_SEARCHED: usize = 50_000;
const MOST_SECRETS_LISTED: usize = 50;
/// What a pattern gives a meaning to.
const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A file that shows that a project needs a program, and how it gives the version.
struct Manifest {
    file: &'static str,
    program: &'static str,
    /// Its group is the version, and the text is put in front of that.
    version: Option<(&'static str, &'static str)>,
}

const fn manifest(
    file: &'static str,
    program: &'static str,
    version: Option<(&'static str, &'static str)>,
) -> Manifest {
    Manifest { file, program, version }
}

/// Of those for one program, the first that gives a version decides.
const MANIFESTS: [Manifest; 15] = [
    manifest(".git", "git", None),
    manifest("Cargo.toml", "cargo", Some((r#"(?m)^rust-version *= *["']([0-9.]+)"#, ">= "))),
    manifest(
        "package.json",
        "node",
        Some((r#""engines"[ \t\r\n]*:[^}]*"node" *: *"([ !#-~]+)""#, "")),
    ),
    manifest(".nvmrc", "node", Some((r"^v?([0-9]+)", ""))),
    manifest("package-lock.json", "npm", None),
    manifest("pnpm-lock.yaml", "pnpm", None),
    manifest("yarn.lock", "yarn", None),
    manifest(
        "pyproject.toml",
        "python3",
        Some((r#"(?m)^requires-python *= *["']([ !#-&(-~]+)"#, "")),
    ),
    manifest(".python-version", "python3", Some((r"^([0-9]+\.[0-9]+)", ""))),
    manifest("requirements.txt", "python3", None),
    manifest("uv.lock", "uv", None),
    manifest("go.mod", "go", Some((r"(?m)^go +([0-9.]+)", ">= "))),
    manifest("Gemfile", "bundle", None),
    manifest("pom.xml", "mvn", None),
    manifest("Makefile", "make", None),
];

struct Tool {
    source: &'static str,
    program: &'static str,
    version: Option<VersionRange>,
}

/// A toolchain is required only if it holds on this machine now, so the file starts out green.
pub fn propose(dir: &Path, dry_run: &DryRun) -> String {
    let tools = tools(dir);
    let contract =
        Contract { items: tools.iter().map(Tool::item).collect(), ..Contract::default() };
    let config = WorkspaceConfig { root: Some(dir.into()), contract, ..WorkspaceConfig::default() };
    let verdict = dry_run.check(&config).ok();
    let mut toolchains = String::new();
    for tool in &tools {
        let Tool { source, program, version } = tool;
        toolchains += &format!("    - name: {program}  # for {source}\n");
        if let Some(version) = version {
            toolchains += &format!("      version: {}\n", Value::from(version.to_string()));
            toolchains
                .extend(tool.version_command().map(|it| format!("      version-command: {it}\n")));
        }
        let holds =
            verdict.as_ref().is_some_and(|it| it.violations.iter().all(|it| it.item != *program));
        if !holds {
            toolchains += "      tier: optional  # It does not hold here yet. Once it does, remove this line.\n";
        }
    }
    config::template(dir, &hidden(dir), &toolchains)
}

fn tools(dir: &Path) -> Vec<Tool> {
    let mut tools = Vec::<Tool>::new();
    for Manifest { file, program, version } in
        MANIFESTS.iter().filter(|it| dir.join(it.file).exists())
    {
        let version = version.and_then(|(pattern, prefix)| {
            let text = String::from_utf8_lossy(&start_of(&dir.join(file))).replace('\u{FEFF}', "");
            let pattern = Regex::new(pattern).expect("the patterns are constants");
            format!("{prefix}{}", &pattern.captures(&text)?[1]).parse().ok()
        });
        let tool = Tool { source: file, program, version };
        match tools.iter_mut().find(|known| known.program == tool.program) {
            Some(known) if known.version.is_none() && tool.version.is_some() => *known = tool,
            Some(_) => {}
            None => tools.push(tool),
        }
    }
    tools
}

impl Tool {
    fn version_command(&self) -> Option<String> {
        (self.program == "go" && self.version.is_some()).then(|| "go version".into())
    }

    fn item(&self) -> Item {
        let (binaries, version) = (vec![self.program.into()], self.version.clone());
        Item {
            key: self.program.into(),
            need: Need::Toolchain(Toolchain {
                binaries,
                version,
                version_command: self.version_command(),
            }),
            is_optional: false,
            allow_symlink: false,
            health: None,
            rebuild: None,
        }
    }
}

/// Nothing for what is no regular file.
fn start_of(path: &Path) -> Vec<u8> {
    let (mut bytes, file) = (Vec::new(), path.is_file().then(|| File::open(path).ok()).flatten());
    drop(file.map(|file| file.take(SAMPLE_BYTES as u64).read_to_end(&mut bytes)));
    bytes
}

/// The items of a `hidden` list. Hiding a file that git tracks would look like a deletion to git,
/// so that is left to the user.
fn hidden(dir: &Path) -> String {
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false).same_file_system(true).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        ![".git", "node_modules", "target", ".venv"].iter().any(|name| entry.file_name() == *name)
    });
    let paths = walk.build().flatten().take(MOST_SEARCHED);
    let paths = paths.filter_map(|entry| Some(RawPath::from(entry.path().strip_prefix(dir).ok()?)));
    let is_one = |path: &RawPath| {
        let full = dir.join(path.as_path());
        may_be_secret(path)
            && full.is_file()
            && !full.is_symlink()
            && is_secret(path, &start_of(&full))
    };
    let secrets = Vec::from_iter(paths.filter(is_one).take(MOST_SECRETS_LISTED));
    let tracked = git::tracked(&dir.into(), &secrets);
    let line = |path: &RawPath| {
        // The import hides a file with an odd name all the same.
        let text = str::from_utf8(path).ok().filter(|text| Printable(path).to_string() == *text)?;
        let pattern = Value::from(format!("./{}", Some(text).filter(|it| !it.contains(SPECIAL))?));
        Some(match tracked.contains(path) {
            true => format!("      # - {pattern}  # Git tracks it, and would see a deletion.\n"),
            false => format!("      - {pattern}\n"),
        })
    };
    secrets.iter().filter_map(line).collect()
}
