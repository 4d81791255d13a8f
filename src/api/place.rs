//! How a caller's directory picks a workspace and gives meaning to the paths that it types.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Reason, Result};
use crate::path::{RawPath, normalize};

/// Picks a workspace: by name or id, else the one whose mount or root holds `cwd`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    pub workspace: Option<String>,
    pub cwd: Option<RawPath>,
}

/// Where a caller stands in relation to a workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    /// The host directories that stand for the workspace's top: its mounts and its root.
    pub tops: Vec<RawPath>,
    pub cwd: Option<RawPath>,
}

impl Place {
    /// Turns a typed path into one relative to the workspace's top. A relative path starts at
    /// the caller's directory if that is in the workspace, else at the top.
    pub fn resolve(&self, typed: &RawPath) -> Result<RawPath> {
        let resolved = match &self.cwd {
            _ if typed.as_path().is_absolute() => self.within_top(typed.as_path()),
            Some(cwd) if self.within_top(cwd.as_path()).is_some() => {
                self.within_top(&cwd.as_path().join(typed.as_path()))
            }
            _ => normalize(typed.as_path()),
        };
        resolved.map(|path| RawPath::from(&path)).ok_or_else(|| {
            Error::new(Reason::UnknownPath, format!("{typed} is outside the workspace"))
                .hint("give a path inside its mount or root, or one relative to its top")
        })
    }

    fn within_top(&self, host_path: &Path) -> Option<PathBuf> {
        let path = normalize(host_path)?;
        let tails = self.tops.iter().filter_map(|top| path.strip_prefix(top.as_path()).ok());
        tails.min_by_key(|tail| tail.as_os_str().len()).map(Path::to_path_buf)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(cwd: &str, typed: &str) -> Option<String> {
        let place = Place { tops: vec!["/mnt".into(), "/root".into()], cwd: Some(cwd.into()) };
        place.resolve(&typed.into()).ok().map(|path| path.to_string())
    }

    #[test]
    fn typed_paths_start_at_the_callers_directory_only_inside_the_workspace() {
        assert_eq!(resolve("/mnt/src", "a.rs").unwrap(), "src/a.rs");
        assert_eq!(resolve("/root/src", "../b/").unwrap(), "b");
        assert_eq!(resolve("/elsewhere", "./src/a.rs").unwrap(), "src/a.rs");
        assert_eq!(resolve("/elsewhere", "/mnt").unwrap(), ".");
        assert_eq!(resolve("/mnt", "../etc"), None);
        assert_eq!(resolve("/elsewhere", "../x"), None);
        assert_eq!(resolve("/mnt", "/mntx/a"), None);
    }
}
