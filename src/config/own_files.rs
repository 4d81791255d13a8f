//! The files in a root that declare its workspace, and how they are kept from agents.

use std::path::{Path, PathBuf};

use super::contract::SecretSource;
use super::{FILE_NAME, Source, ViewConfig, WorkspaceConfig};
use crate::path::{MOST_SYMLINKS, RawPath, normalize};

impl WorkspaceConfig {
    /// For [`reread`](super::reread): a root's `wardfs.yaml` also counts if it was written after the workspace was made.
    pub fn or_own_file(&self) -> Self {
        let file = self.root.as_ref().map(|root| root.join(FILE_NAME.as_bytes()));
        let own = file.map(|file| Source { file, ..Source::default() });
        Self { source: self.source.clone().or(own), ..self.clone() }
    }

    /// Whether this stored configuration follows the file of `declared`, or says the same.
    pub fn obeys(&self, declared: &Self) -> bool {
        let file = |config: &Self| config.or_own_file().source?.file.as_path().canonicalize().ok();
        let rules = |config: &Self| {
            let view = ViewConfig { secrets: Vec::new(), ..config.view.clone() };
            Self { source: None, view, tracked_secrets: Default::default(), ..config.clone() }
        };
        file(self).is_some_and(|own| Some(own) == file(declared)) || rules(self) == rules(declared)
    }

    /// The files in the root that declare the workspace, and the symlinks that lead to them.
    pub fn own_files(&self) -> Vec<RawPath> {
        let parents = self.source.iter().flat_map(|source| &source.parents);
        let files = self.source.iter().map(|it| &it.file).chain(parents.flat_map(|it| &it.file));
        let follow = |link: &PathBuf| normalize(&link.parent()?.join(link.read_link().ok()?));
        let spellings = files.flat_map(|file| {
            let hops =
                std::iter::successors(Some(file.as_path().into()), follow).take(MOST_SYMLINKS);
            hops.chain(file.as_path().canonicalize())
        });
        let inside = |file: PathBuf| {
            Some(RawPath::from(file.strip_prefix(self.root.as_ref()?.as_path()).ok()?))
        };
        spellings.filter_map(inside).collect()
    }

    pub fn make_own_files_read_only(&mut self) {
        for file in self.own_files().iter().filter(|file| file.as_path() != Path::new(FILE_NAME)) {
            let rule = file.as_path().to_str().map(|path| format!("/{path}"));
            let rule = rule.filter(|rule| !self.view.read_only.contains(rule));
            self.view.read_only.extend(rule);
        }
    }
}

/// Keeps agents from changing the files that declare their workspace, and leaves pinned secrets and
/// the contents of `session` caches out of what is imported and applied.
pub fn guard_own_files(config: &mut WorkspaceConfig) {
    let pattern = |path: &Path| Some(format!("/{}", path.to_str()?));
    config.make_own_files_read_only();
    for pin in config.contract.pins() {
        let (SecretSource::File(path), Some(root)) = (&pin.source, &config.root) else { continue };
        // With `allow-symlink`, the value is in the target.
        let (root, file) = (root.as_path(), root.as_path().join(path.as_path()));
        let target = file.canonicalize().ok().filter(|target| *target != file && target.is_file());
        let files = [file].into_iter().chain(target);
        config.exclude.extend(files.filter_map(|file| pattern(file.strip_prefix(root).ok()?)));
    }
    let emptied = config.contract.caches().filter(|cache| cache.is_per_session);
    config.exclude.extend(emptied.filter_map(|cache| pattern(&cache.path.as_path().join("*"))));
}
