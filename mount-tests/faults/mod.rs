//! What survives a killed daemon, a power cut, a full or failing disk, and damage to the store.

mod damage;
pub mod disk;
mod formats;
mod full;
mod kill;
mod power;
mod worker;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The numbers of the rounds to run, which seed them. `variable` asks for more than `usual`.
pub fn rounds(variable: &str, usual: u64) -> Vec<u64> {
    (0..env::var(variable).map_or(usual, |count| count.parse().unwrap())).collect()
}

/// The bytes of each file under `dir`, but for SQLite's shared memory, which any reader rewrites.
fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        } else if path.is_file() && !path.to_string_lossy().ends_with("-shm") {
            found.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    found
}
