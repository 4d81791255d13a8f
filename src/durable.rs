//! Writes that a crash or a power cut leaves whole or undone.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Makes the names in a directory last.
pub fn sync_dir(dir: impl AsRef<Path>) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// Makes a file's name last.
pub fn sync_name(file: &Path) -> io::Result<()> {
    sync_dir(file.with_file_name("."))
}

/// Writes a private file by way of `draft`, whose fixed name keeps crashes from piling up litter.
/// The new name lasts once its directory is synced.
pub fn replace(file: &Path, draft: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut new =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(draft)?;
    new.write_all(bytes)?;
    new.sync_all()?;
    fs::rename(draft, file)
}
