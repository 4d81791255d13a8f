//! Keeps a harness's settings, and the code that they name, from change in a directory that is
//! otherwise writable.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use super::layout::{Layer, Layout};
use crate::path::MOST_SYMLINKS;

const SCRIPT_ENDINGS: [&str; 12] =
    ["sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "ps1"];
/// Nothing can be made there.
const NOWHERE: &str = "/dev/null/kept-absent-by-wardfs";

/// The entries of a shared directory that hold a script which the settings name, such as a status
/// line's, and its repository if the user keeps it in one.
pub fn code_in(dir: &Path, settings: &[(PathBuf, bool)]) -> Vec<PathBuf> {
    let files = settings.iter().map(|(path, _)| path).filter(|path| path.is_file());
    let texts = Vec::from_iter(files.filter_map(|path| fs::read_to_string(path).ok()));
    let is_gap = |c: char| c.is_whitespace() || "\"'`\\;&|(),".contains(c);
    let words = texts.iter().flat_map(|text| text.split(is_gap));
    // The directory may be spelled with `~` or a variable, so each ending of a word is tried.
    let endings = words.flat_map(|word| word.match_indices('/').map(|(at, _)| &word[at + 1..]));
    let holder = |ending: &str| match Path::new(ending).components().next()? {
        Component::Normal(first) if is_script(&dir.join(ending)) => Some(dir.join(first)),
        _ => None,
    };
    endings.filter_map(holder).chain([dir.join(".git")]).collect()
}

fn is_script(path: &Path) -> bool {
    let has_ending = path.extension().is_some_and(|it| SCRIPT_ENDINGS.iter().any(|end| it == *end));
    let is_run = |file: fs::Metadata| has_ending || file.permissions().mode() & 0o111 != 0;
    path.metadata().is_ok_and(|file| file.is_file() && is_run(file))
}

/// Takes a free name with a symlink that leads nowhere, so that the file still seems to be missing.
pub fn occupy(layout: &Layout, path: &Path) {
    if place_of(path).is_some_and(|place| is_writable(layout, &place)) {
        // It fails if the name is taken, or if no command could take it either.
        symlink(NOWHERE, path).unwrap_or_default();
    }
}

/// Makes what a path leads to read-only, and keeps the symlinks on the way in their places.
pub fn hold(layout: &mut Layout, path: &Path) {
    let mut pending = vec![path.to_owned()];
    for _ in 0..MOST_SYMLINKS {
        let Some(way) = pending.pop() else { break };
        let links = way.ancestors().filter_map(|it| Some((fs::read_link(it).ok()?, place_of(it)?)));
        for (target, link) in links {
            let Some(dir) = link.parent() else { continue };
            pending.push(dir.join(target));
            if is_writable(layout, &link) && !layout.fixed_links.contains(&link) {
                layout.fixed_links.push(link);
            }
        }
    }
    if let Some(real) = path.canonicalize().ok().filter(|real| is_writable(layout, real)) {
        layout.set(real, Layer::Readable);
    }
}

/// The real path of a name, which is not followed itself.
fn place_of(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Not where the configuration has named that very path.
fn is_writable(layout: &Layout, real: &Path) -> bool {
    layout.at(real) == Some(&Layer::Writable) && !layout.is_decided(real)
}
