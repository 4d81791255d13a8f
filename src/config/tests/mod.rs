mod contract;
mod inherit;
mod rules;
mod schema;
mod select;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::error::{Error, Reason, Result};
use crate::path::steers_terminal;

/// A directory of its own that holds an empty `app`.
struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(TempDir::new().unwrap());
        fs::create_dir(scene.path("app")).unwrap();
        scene
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative).components().collect()
    }

    fn write(&self, relative: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn load(&self, text: impl AsRef<[u8]>) -> Result<Loaded> {
        settings(&self.write("c.yaml", text))
    }
}

/// What a file declares, without the note of where it came from.
fn settings(file: &Path) -> Result<Loaded> {
    let mut loaded = load(file)?;
    loaded.workspaces.iter_mut().for_each(|workspace| workspace.source = None);
    Ok(loaded)
}

/// A workspace on `app` whose further keys start on line 4.
fn workspace(keys: &str) -> String {
    format!("workspace:\n  name: w\n  root: app\n  {}\n", keys.replace('\n', "\n  "))
}

fn loads(text: &str) -> WorkspaceConfig {
    Scene::new().load(text).unwrap().workspaces.remove(0)
}

fn details(error: &Error) -> Value {
    error.to_object("create")["error"]["details"].take()
}

#[track_caller]
fn refused(text: &str, line: u64, words: &str) -> Error {
    let error = Scene::new().load(text).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.reason(), Reason::BadConfig, "{message}");
    assert_eq!(details(&error)["line"], line, "{message}");
    assert!(
        message.contains(&format!("c.yaml, line {line}: ")) && message.contains(words),
        "{message}"
    );
    assert!(error.next_step().is_some() && !message.contains(steers_terminal), "{message}");
    error
}
