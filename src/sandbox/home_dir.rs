//! What the default mode does with the home directory.
//!
//! Tools must be able to write their caches, but what they write must not run unconfined later.
//! So only downloads are shared with the host. What is unpacked or built from them goes to a
//! stand-in, which lasts from run to run and which only sandboxes use.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::layout::{Layer, Layout};
use super::{find_program, guarded};
use crate::error::{Context, Result};
use crate::home::xdg_dir;
use crate::path::RawPath;

/// A directory that a variable names, else its place in the home directory.
type Base = (&'static str, &'static str);

const HOME: Base = ("HOME", "");
const CACHE: Base = ("XDG_CACHE_HOME", ".cache");
const CONFIG: Base = ("XDG_CONFIG_HOME", ".config");
const DATA: Base = ("XDG_DATA_HOME", ".local/share");
const STATE: Base = ("XDG_STATE_HOME", ".local/state");
const CLAUDE: Base = ("CLAUDE_CONFIG_DIR", ".claude");
const CARGO: Base = ("CARGO_HOME", ".cargo");

const CREDENTIALS: [(Base, &str); 4] = [
    (HOME, ".ssh .aws .azure .gnupg .kube .docker .password-store .netrc .git-credentials"),
    (HOME, ".pypirc .vault-token .pgpass .Xauthority .mozilla .local/share/keyrings"),
    (CONFIG, "wardfs gcloud gh glab-cli git/credentials rclone op google-chrome chromium"),
    (CARGO, "credentials credentials.toml"),
];

/// Lists are of names under the base; a directory's ends with a slash.
struct Tool {
    /// Missing directories are made only if this is installed.
    program: &'static str,
    base: Base,
    shared: &'static str,
    stand_ins: &'static str,
    /// What stays read-only in a shared directory, since it names or holds code to run.
    guarded: &'static str,
    /// Guarded files that would change what the tool does even if they were empty.
    kept_absent: &'static str,
}

const fn cache(program: &'static str, base: Base, stand_ins: &'static str) -> Tool {
    Tool { program, base, shared: "", stand_ins, guarded: "", kept_absent: "" }
}

const fn harness(program: &'static str, base: Base, guarded: &'static str) -> Tool {
    Tool { program, base, shared: "./", stand_ins: "", guarded, kept_absent: "" }
}

const TOOLS: &[Tool] = &[
    Tool {
        shared: "registry/ git/ .package-cache .package-cache-mutate",
        ..cache("cargo", CARGO, "registry/src/ git/checkouts/")
    },
    Tool { shared: "./", ..cache("npm", ("npm_config_cache", ".npm"), "_npx/") },
    Tool { shared: "pip/", ..cache("pip", CACHE, "pip/wheels/") },
    cache("node", CACHE, "node-gyp/ node/"),
    cache("uv", CACHE, "uv/"),
    cache("poetry", CACHE, "pypoetry/cache/ pypoetry/artifacts/"),
    cache("pre-commit", CACHE, "pre-commit/"),
    cache("yarn", HOME, ".cache/yarn/ .yarn/berry/"),
    cache("pnpm", HOME, ".cache/pnpm/ .local/share/pnpm/store/"),
    cache("bun", HOME, ".bun/install/cache/"),
    cache("deno", CACHE, "deno/"),
    cache("go", HOME, ".cache/go-build/ go/pkg/"),
    cache("ccache", CACHE, "ccache/"),
    cache("mvn", HOME, ".m2/repository/"),
    cache("gradle", HOME, ".gradle/caches/ .gradle/wrapper/ .gradle/daemon/ .gradle/native/"),
    Tool {
        stand_ins: "shell-snapshots/ session-env/ plugins/data/ backups/ daemon/ jobs/ \
                    mcp-skill-archives/ mcp-discovery-cache/",
        kept_absent: ".config.json",
        ..harness(
            "claude",
            CLAUDE,
            "settings.json settings.local.json CLAUDE.md hooks/ plugins/ commands/ agents/ \
             skills/ local/ rules/ output-styles/ workflows/ routines/ dev-mods/ cowork_plugins/ \
             chrome/ state/ loop.md remote-settings.json daemon.json launch.json \
             scheduled_tasks.json",
        )
    },
    cache("claude", (CLAUDE.0, ""), ".claude.json"),
    Tool {
        stand_ins: "skills/.system/ shell_snapshots/",
        ..harness(
            "codex",
            ("CODEX_HOME", ".codex"),
            "config.toml hooks.json .env AGENTS.md rules/ skills/ hooks/ agents/ prompts/ \
             packages/",
        )
    },
    Tool {
        shared: ".gemini/",
        stand_ins: ".gemini/tmp/bin/",
        ..harness(
            "gemini",
            ("GEMINI_CLI_HOME", ""),
            ".gemini/settings.json .gemini/.env .gemini/GEMINI.md .gemini/extensions/ \
             .gemini/commands/ .gemini/hooks/ .gemini/policies/ .gemini/skills/ .gemini/agents/",
        )
    },
    harness("cursor-agent", ("", ".cursor"), "hooks.json mcp.json hooks/ extensions/"),
    Tool { shared: "opencode/", ..cache("opencode", DATA, "opencode/bin/") },
    cache("opencode", CACHE, "opencode/"),
    cache("opencode", STATE, "opencode/"),
    // It does not start unless that file exists or can be made.
    Tool { guarded: "opencode/.gitignore opencode/", ..cache("opencode", CONFIG, "") },
    harness("dsh", ("DSH_HOME", ".dsh"), "cordis.patch.yml node_modules/ plugins/"),
    cache("dsh", CACHE, "pkg/"),
];

pub fn credentials() -> impl Iterator<Item = PathBuf> {
    CREDENTIALS.into_iter().flat_map(|((variable, default), names)| {
        let base = xdg_dir(variable, default);
        names.split(' ').filter_map(move |name| Some(base.as_ref()?.join(name)))
    })
}

/// What any run in the default mode may write.
pub fn shared() -> impl Iterator<Item = PathBuf> {
    TOOLS.iter().flat_map(|tool| {
        let base = xdg_dir(tool.base.0, tool.base.1);
        let names = tool.shared.split_whitespace();
        names.filter_map(move |name| base.as_ref()?.join(name).canonicalize().ok())
    })
}

/// Adds the caches and the harnesses' state, except where the configuration has decided.
pub fn open_up(layout: &mut Layout) -> Result<()> {
    let Some(stand_ins) = xdg_dir(CACHE.0, CACHE.1).map(|dir| dir.join("wardfs")) else {
        return Ok(());
    };
    let mut to_guard = Vec::new();
    for tool in TOOLS {
        let Some(base) = xdg_dir(tool.base.0, tool.base.1) else { continue };
        let entries = |names: &'static str| {
            let entry = |name: &str| (base.join(name).components().collect(), name.ends_with('/'));
            names.split_whitespace().map(entry).collect::<Vec<(PathBuf, bool)>>()
        };
        let (shared, replaced) = (entries(tool.shared), entries(tool.stand_ins));
        let is_in_use = shared.iter().chain(&replaced).any(|(path, _)| path.exists());
        if !is_in_use && find_program(tool.program).is_none() {
            continue;
        }
        let settings = entries(tool.guarded);
        for (path, is_dir) in shared {
            if let Some(path) = claim(layout, &path, is_dir) {
                layout.set(path, Layer::Writable);
            }
            to_guard.extend(guarded::code_in(&path, &settings));
        }
        for (path, is_dir) in replaced {
            let Some(path) = claim(layout, &path, is_dir) else { continue };
            let stand_in = stand_ins.join(path.strip_prefix("/").unwrap_or(&path));
            if layout.is_planted(&stand_in) {
                continue;
            }
            prepare_stand_in(&path, &stand_in, is_dir)
                .context(|| format!("cannot make {}", RawPath::from(&stand_in)))?;
            layout.set(path, Layer::Replaced(stand_in));
        }
        for (path, is_dir) in settings {
            if !path.is_symlink()
                && let Some(path) = claim(layout, &path, is_dir)
            {
                layout.set(path, Layer::Readable);
            }
            to_guard.push(path);
        }
        for (path, _) in entries(tool.kept_absent) {
            guarded::occupy(layout, &path);
            to_guard.push(path);
        }
    }
    // Last, since a symlink may lead into another tool's directory.
    to_guard.iter().for_each(|path| guarded::hold(layout, path));
    move_claudes_state(layout);
    // Or a command could swap a stand-in for a symlink while another run is starting.
    if let Ok(dir) = stand_ins.canonicalize()
        && layout.at(&dir) == Some(&Layer::Writable)
    {
        layout.set(dir, Layer::Readable);
    }
    Ok(())
}

/// Claude Code saves `~/.claude.json` by way of a file beside it, for which a read-only home has no
/// room. With its variable set it uses one inside its directory, which it ignores otherwise.
fn move_claudes_state(layout: &mut Layout) {
    let Some(home) = env::home_dir().filter(|_| env::var_os(CLAUDE.0).is_none()) else { return };
    let dir = home.join(CLAUDE.1);
    if !dir.canonicalize().is_ok_and(|real| layout.at(&real) == Some(&Layer::Writable)) {
        return;
    }
    let [own, copy] = [&home, &dir].map(|dir| dir.join(".claude.json"));
    // A command may have left a symlink there, so the copy is renamed over it.
    let renew = || {
        let mut new = tempfile::NamedTempFile::new_in(&dir)?;
        io::copy(&mut File::open(&own)?, &mut new)?;
        io::Result::Ok(new.persist(&copy)?)
    };
    if modified(&own) <= modified(&copy) || renew().is_ok() {
        layout.variables.push((CLAUDE.0, dir));
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// The real path, if the sandbox shows it and has no layer for it yet. It is made if missing,
/// since only what exists can be mounted on.
fn claim(layout: &Layout, path: &Path, is_dir: bool) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.exists())?;
    let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
    let real = PathBuf::from_iter(real.components());
    if layout.is_decided(&real) || !layout.shows(&real) || layout.is_planted(path) {
        return None;
    }
    (existing == path || make(&real, is_dir).is_ok()).then_some(real)
}

/// An empty directory, or a file with no settings in it.
pub fn make(path: &Path, is_dir: bool) -> io::Result<()> {
    let dir = if is_dir { Some(path) } else { path.parent() };
    dir.map(|dir| DirBuilder::new().recursive(true).mode(0o700).create(dir)).transpose()?;
    if is_dir {
        return Ok(());
    }
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    let is_yaml = path.extension().is_some_and(|extension| extension == "yml");
    let text = if is_json {
        "{}\n"
    } else if is_yaml {
        "[]\n"
    } else {
        ""
    };
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made?.write_all(text.as_bytes()),
    }
}

/// A file's stand-in is a copy, renewed when the user's own is newer.
fn prepare_stand_in(original: &Path, stand_in: &Path, is_dir: bool) -> io::Result<()> {
    let is_stale = !is_dir && modified(original) > modified(stand_in);
    make(stand_in, is_dir)?;
    if is_stale { fs::copy(original, stand_in).map(drop) } else { Ok(()) }
}
