//! Reads a root into the store, in parallel, by directory descriptor and following no symlink.

mod file;

use std::ffi::CString;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use nix::dir::{Dir, Type};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use parking_lot::Mutex;

use crate::api::ImportProgress;
use crate::config::Class;
use crate::error::Result;
use crate::path::RawPath;
use crate::root::{self, Pool, Skipped, read};
use crate::store::catalog::Listed;
use crate::store::{Ino, Inode, Link, Store, TreeId};
use crate::view::{Patterns, Standing, View};
use crate::workspace::session::SNAPSHOTS;

const FILES_PER_JOB: usize = 64;

#[derive(Default)]
pub struct Imported {
    pub files: u64,
    pub bytes: u64,
    pub next_ino: u64,
    /// Files that look like secrets.
    pub secrets: Vec<RawPath>,
    /// The topmost paths that the configured view hides.
    pub hidden: Vec<RawPath>,
    /// Symlinks whose absolute target lay in the root.
    pub made_relative: Vec<RawPath>,
    pub warnings: Vec<String>,
}

struct OpenDir {
    file: File,
    ino: Ino,
    path: RawPath,
    standing: Standing,
}

enum Job {
    Top(Arc<OpenDir>),
    Directory { parent: Arc<OpenDir>, name: CString, ino: Ino, standing: Standing },
    Files { parent: Arc<OpenDir>, names: Vec<(CString, Option<Type>)> },
}

struct Import<'a> {
    store: &'a Store,
    tree: TreeId,
    root: &'a RawPath,
    exclude: Patterns,
    view: View,
    skipped: Skipped,
    next_ino: AtomicU64,
    found: AtomicU64,
    /// Files with several names, by device and inode. They are added once all names are counted.
    linked: Mutex<HashMap<(u64, u64), (Ino, Inode)>>,
    result: Mutex<Imported>,
    pool: Pool<Job>,
}

pub fn run(
    store: &Store,
    listed: &Listed,
    root: &RawPath,
    progress: &mut dyn FnMut(ImportProgress) -> Result<()>,
) -> Result<Imported> {
    let view = View::new(&listed.config.view)?;
    let skipped = Skipped::find(store, root)?;
    let file = root::open_top(root)?;
    let top = OpenDir { file, ino: Ino::TOP, path: RawPath::default(), standing: view.top() };
    let pool = Pool::new(Job::Top(Arc::new(top)));
    let (found, linked, result) = Default::default();
    let (tree, exclude) = (listed.tree, Patterns::excluding(&listed.config.exclude)?);
    let next_ino = (Ino::TOP.0 + 1).into();
    let import =
        Import { store, tree, root, exclude, view, skipped, next_ino, found, linked, result, pool };

    let report = || {
        let Imported { files, bytes, .. } = *import.result.lock();
        let (name, total_files) =
            (listed.identity.name.clone(), import.found.load(Ordering::Relaxed));
        progress(ImportProgress { name, files, bytes, total_files })
    };
    import.pool.run(|job, buffer| import.perform(job, buffer), report)?;
    store.import(tree, import.linked.into_inner().into_values().collect(), Vec::new(), 0)?;
    let mut imported = import.result.into_inner();
    imported.next_ino = import.next_ino.into_inner();
    if let Some(first) = imported.made_relative.iter().min() {
        let links = and_more(first, imported.made_relative.len());
        imported.warnings.push(format!("the absolute symlink {links} led into the root, and was made relative to stay in the workspace"));
    }
    imported.warnings.sort_unstable();
    Ok(imported)
}

/// Names the first of `count` paths.
pub fn and_more(first: &RawPath, count: usize) -> String {
    if count > 1 { format!("{first} (and {} more)", count - 1) } else { first.to_string() }
}

impl Import<'_> {
    fn perform(&self, job: Job, buffer: &mut Vec<u8>) -> Result<Vec<Job>> {
        match job {
            Job::Top(dir) => self.reading(&dir.path, || self.list(&dir)),
            Job::Directory { parent, name, ino, standing } => {
                let path = parent.path.join(name.as_bytes());
                root::check_depth(self.root, &path)?;
                self.reading(&path, || {
                    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
                    let file = openat(&parent.file, &*name, flags, Mode::empty())?.into();
                    self.list(&Arc::new(OpenDir { file, ino, path: path.clone(), standing }))
                })
            }
            Job::Files { parent, names } => self.files(&parent, names, buffer).map(|()| Vec::new()),
        }
    }

    fn reading<T>(&self, path: &RawPath, read: impl FnOnce() -> Result<T>) -> Result<T> {
        root::reading(self.root, path, read())
    }

    fn list(&self, dir: &Arc<OpenDir>) -> Result<Vec<Job>> {
        let mut inode = read::attributes(&dir.file)?.1;
        let (mut jobs, mut entries, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for entry in Dir::from_fd(dir.file.try_clone()?.into())? {
            let entry = entry?;
            let name = entry.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            let path = dir.path.join(name.to_bytes());
            if self.skipped.has(&path) {
                self.result.lock().warnings.extend(self.skipped.0.get(&path).cloned());
                continue;
            }
            let is_dir = match entry.file_type() {
                Some(kind) => kind == Type::Directory,
                None => match read::stat(&dir.file, name.to_bytes())? {
                    None => continue,
                    Some(stat) => read::is_dir(&stat),
                },
            };
            if self.exclude.matches(&path, is_dir) {
                continue;
            }
            if *path == *SNAPSHOTS && self.view.snapshots() {
                let warning = format!(
                    "the root has a {path} of its own, which covers the snapshots in a mount; `exclude` it to browse them"
                );
                self.result.lock().warnings.push(warning);
            }
            let standing = self.view.enter(dir.standing, &path, is_dir);
            if standing.class() == Class::Hidden && dir.standing.class() != Class::Hidden {
                self.result.lock().hidden.push(path);
            }
            if is_dir {
                let ino = self.new_ino();
                inode.nlink += 1;
                entries.push((Link::new(dir.ino, name.to_bytes()), Some(ino)));
                jobs.push(Job::Directory {
                    parent: dir.clone(),
                    name: name.to_owned(),
                    ino,
                    standing,
                });
            } else {
                names.push((name.to_owned(), entry.file_type()));
            }
        }
        self.store.import(self.tree, vec![(dir.ino, inode)], entries, 0)?;
        self.found.fetch_add(names.len() as u64, Ordering::Relaxed);
        let files = |names: &[_]| Job::Files { parent: dir.clone(), names: names.to_vec() };
        jobs.extend(names.chunks(FILES_PER_JOB).map(files));
        Ok(jobs)
    }

    fn new_ino(&self) -> Ino {
        Ino(self.next_ino.fetch_add(1, Ordering::Relaxed))
    }
}
