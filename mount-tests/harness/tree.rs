//! Everything that a directory tree holds, for comparing one tree with another.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// Each node by its path from the top, which is the empty path.
#[derive(Clone, Debug)]
pub struct Tree(pub BTreeMap<PathBuf, Node>);

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// `st_mode`, in octal.
    pub mode: String,
    pub owner: (u32, u32),
    /// Seconds and nanoseconds.
    pub mtime: Option<(i64, i64)>,
    /// A file's size and SHA-256, or a symlink's target.
    pub content: String,
    /// For all but directories, the link count and the first of the node's names.
    pub links: Option<(u64, PathBuf)>,
    pub xattrs: BTreeMap<OsString, Vec<u8>>,
}

impl Tree {
    pub fn of(top: impl AsRef<Path>) -> Self {
        let mut nodes = BTreeMap::new();
        let mut first_names = HashMap::new();
        let mut pending = BTreeSet::from([PathBuf::new()]);
        while let Some(name) = pending.pop_first() {
            let path = top.as_ref().join(&name);
            let stat = fs::symlink_metadata(&path).unwrap_or_else(|e| panic!("{path:?}: {e}"));
            let mut node = Node::read(&path, &stat);
            if stat.is_dir() {
                let entries = fs::read_dir(&path).unwrap();
                pending.extend(entries.map(|entry| name.join(entry.unwrap().file_name())));
            } else {
                let first = first_names.entry(stat.ino()).or_insert_with(|| name.clone());
                node.links = Some((stat.nlink(), first.clone()));
            }
            nodes.insert(name, node);
        }
        Self(nodes)
    }

    pub fn without_times(mut self) -> Self {
        self.0.values_mut().for_each(|node| node.mtime = None);
        self
    }

    /// Leaves out a path and all beneath it.
    pub fn without(mut self, path: &str) -> Self {
        self.0.retain(|name, _| !name.starts_with(path));
        self
    }

    /// Fails with the first few paths that differ.
    #[track_caller]
    pub fn assert_eq(&self, expected: &Self) {
        let names: BTreeSet<_> = self.0.keys().chain(expected.0.keys()).collect();
        let difference = |name: &PathBuf| {
            let (found, expected) = (self.0.get(name), expected.0.get(name));
            (found != expected)
                .then(|| format!("{name:?}\n     found {found:?}\n  expected {expected:?}"))
        };
        let differences: Vec<_> = names.into_iter().filter_map(difference).take(10).collect();
        assert!(differences.is_empty(), "the trees differ:\n{}", differences.join("\n"));
    }
}

impl Node {
    fn read(path: &Path, stat: &Metadata) -> Self {
        let content = if stat.is_file() {
            let bytes = fs::read(path).unwrap_or_else(|e| panic!("{path:?}: {e}"));
            assert_eq!(bytes.len() as u64, stat.len(), "the size of {path:?}");
            format!("{} bytes, {}", bytes.len(), hex::encode(Sha256::digest(bytes)))
        } else if stat.is_symlink() {
            format!("{:?}", fs::read_link(path).unwrap())
        } else {
            String::new()
        };
        let xattrs = xattr::list(path).unwrap();
        let xattrs = xattrs.filter(|name| name.as_encoded_bytes().starts_with(b"user."));
        let with_value = |name| (OsString::clone(&name), xattr::get(path, name).unwrap().unwrap());
        Self {
            mode: format!("{:o}", stat.mode()),
            owner: (stat.uid(), stat.gid()),
            mtime: Some((stat.mtime(), stat.mtime_nsec())),
            content,
            links: None,
            xattrs: xattrs.map(with_value).collect(),
        }
    }
}
