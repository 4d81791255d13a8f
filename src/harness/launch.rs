//! Turns a harness's hooks on for one `run`, and changes none of the user's settings.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::install::{self, Scope, in_file};
use super::settings::{Entry, Settings};
use super::{ALL, Format, Harness, plugin};
use crate::config::{SandboxConfig, SandboxMode};
use crate::error::{Context, Error, Reason, Result};
use crate::sandbox;
use crate::sha256::Sha256;

const PLACE: &str = "/run/wardfs/hooks";
const COPY: &str = "settings.json";
const OPENCODE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

/// A command as `run` starts it. Its files last until this is dropped.
pub struct Launch {
    pub words: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    /// Host paths, each with the place where the command sees it, read-only.
    pub lent: Vec<(PathBuf, PathBuf)>,
    _files: Option<Files>,
}

struct Files {
    dir: TempDir,
    /// Where the command sees it.
    place: PathBuf,
}

impl Files {
    fn new(is_trusted: bool) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let made = tempfile::Builder::new().prefix("wardfs-hooks-").permissions(private).tempdir();
        let dir = made.context(|| "cannot make a directory for the hooks")?;
        Ok(Self { place: if is_trusted { dir.path().into() } else { PLACE.into() }, dir })
    }

    /// Makes a file, and returns where the command sees it.
    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let made = || {
            let file = self.dir.path().join(name);
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::write(file, text)
        };
        made().context(|| "cannot write the hooks")?;
        Ok(self.place.join(name))
    }
}

impl Launch {
    pub fn plain(words: &[OsString]) -> Self {
        Self { words: words.into(), variables: Vec::new(), lent: Vec::new(), _files: None }
    }

    /// With hooks, if the program is a harness.
    pub fn hooked(words: &[OsString], sandbox: &SandboxConfig) -> Result<Self> {
        let mut launch = Self::plain(words);
        let name = words.first().and_then(|program| Path::new(program).file_name()?.to_str());
        let runs = |harness: &&Harness| name.is_some_and(|name| harness.programs.contains(&name));
        let Some(harness) = ALL.into_iter().find(runs) else { return Ok(launch) };
        let is_trusted = sandbox.mode() == SandboxMode::Trusted;
        let program = if is_trusted { install::own_program()? } else { sandbox::PROGRAM.into() };
        let files = Files::new(is_trusted)?;
        launch.lent.push((files.dir.path().into(), files.place.clone()));
        let (entries, plugin) = (harness.entries(&program, false), harness.plugin(&program));
        let plugin = plugin.unwrap_or_default();
        match harness.format {
            Format::Claude => launch.add_claude_plugin(&files, harness, entries)?,
            Format::Codex => launch.insert(1, ["-c".into(), codex_hooks(harness, &entries).into()]),
            Format::Gemini | Format::Cursor => {
                launch.cover_settings(&files, harness, entries, sandbox)?
            }
            Format::Opencode => launch.add_opencode_plugin(&files, &plugin)?,
            Format::Dsh => launch.add_dsh_plugin(&files, &plugin)?,
        }
        Ok(Self { _files: Some(files), ..launch })
    }

    fn insert(&mut self, at: usize, words: [OsString; 2]) {
        self.words.splice(at..at, words);
    }

    fn add_claude_plugin(
        &mut self,
        files: &Files,
        harness: &Harness,
        entries: Vec<Entry>,
    ) -> Result<()> {
        let settings = Settings::parse(harness, "")?;
        settings.set(entries)?;
        files.write(".claude-plugin/plugin.json", r#"{"name": "wardfs"}"#)?;
        files.write("hooks/hooks.json", &settings.text())?;
        // The command that Claude Code prints for resuming has the option already.
        if self.words.iter().all(|word| *word != files.place) {
            self.insert(1, ["--plugin-dir".into(), files.place.clone().into()]);
        }
        Ok(())
    }

    /// For a harness that takes hooks from nowhere else, the command sees a copy that has them.
    fn cover_settings(
        &mut self,
        files: &Files,
        harness: &Harness,
        entries: Vec<Entry>,
        sandbox: &SandboxConfig,
    ) -> Result<()> {
        let file = harness.file(Scope::User)?;
        let mut opened = sandbox.readable.iter().chain(&sandbox.writable);
        let is_shown = sandbox.mode() != SandboxMode::Strict
            || opened.any(|path| file.starts_with(path.as_path()));
        let mut text = String::new();
        if is_shown {
            sandbox::make_mount_point(&file, false)?;
            text = install::read(&file)?;
        }
        let with_hooks = Settings::parse(harness, &text)
            .and_then(|settings| settings.set(entries).map(|()| settings.text()));
        let with_hooks = with_hooks.map_err(|error| in_file(&file, error))?;
        files.write(COPY, &with_hooks)?;
        let copy = files.dir.path().join(COPY);
        self.lent.push((copy, if is_shown { file.canonicalize()? } else { file }));
        Ok(())
    }

    fn add_opencode_plugin(&mut self, files: &Files, plugin: &str) -> Result<()> {
        let url = plugin::url(&files.write("wardfs.js", plugin)?);
        let given = env::var(OPENCODE_SETTINGS).ok().filter(|text| !text.trim().is_empty());
        let settings = serde_json::from_str(given.as_deref().unwrap_or("{}"));
        let mut settings: serde_json::Map<String, Value> = settings.map_err(|error| {
            Error::new(Reason::BadConfig, format!("{OPENCODE_SETTINGS} is not JSON: {error}"))
                .hint("mend it, or give --no-hooks")
        })?;
        let others = settings.get("plugin").and_then(Value::as_array).into_iter().flatten();
        let all = Value::from_iter(others.cloned().chain([url.into()]));
        settings.insert("plugin".into(), all);
        self.variables.push((OPENCODE_SETTINGS.into(), Value::from(settings).to_string()));
        Ok(())
    }

    fn add_dsh_plugin(&mut self, files: &Files, plugin: &str) -> Result<()> {
        // The option comes after a bare profile name, and `dsh plugin` boots nothing.
        let at = match self.words.get(1).map(|word| word.as_encoded_bytes()) {
            Some(b"plugin") => return Ok(()),
            None | Some([b'-', ..]) => 1,
            Some(_) => 2,
        };
        let url = plugin::url(&files.write("wardfs.mjs", plugin)?);
        let patch = json!([{"insert": [{"id": "wardfs-run", "name": url}]}]);
        let patch = files.write("patch.yml", &patch.to_string())?;
        self.insert(at, ["--patch".into(), patch.into()]);
        Ok(())
    }
}

/// A setting with the hooks, and with the hash by which Codex trusts each. Its flag for that would
/// trust every other hook too.
fn codex_hooks(harness: &Harness, entries: &[Entry]) -> String {
    let (mut hooks, mut trusted) = (Vec::new(), Vec::new());
    for Entry { event, command } in entries {
        let (timeout, quoted) = (harness.timeout(event), Value::from(command.as_str()));
        hooks.push(format!(
            r#"{event}=[{{hooks=[{{type="command",command={quoted},timeout={timeout}}}]}}]"#
        ));
        let letters = event.chars().enumerate().flat_map(|(index, letter)| {
            let gap = (index > 0 && letter.is_ascii_uppercase()).then_some('_');
            gap.into_iter().chain([letter.to_ascii_lowercase()])
        });
        let key = String::from_iter(letters);
        let hook =
            json!({"async": false, "command": command, "timeout": timeout, "type": "command"});
        let identity = json!({"event_name": key, "hooks": [hook]}).to_string();
        let hash = hex::encode(Sha256::digest(identity));
        trusted.push(format!(
            r#""/<session-flags>/config.toml:{key}:0:0"={{trusted_hash="sha256:{hash}"}}"#
        ));
    }
    format!("hooks={{{},state={{{}}}}}", hooks.join(","), trusted.join(","))
}
