//! Reads a root into the store, in parallel, by directory descriptor and following no symlink.

mod file;
mod links;

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstatat};
use parking_lot::{Condvar, Mutex};

use crate::api::ImportProgress;
use crate::config::Class;
use crate::error::{Context, Error, Reason, Result};
use crate::git::OutsideRepository;
use crate::mounts;
use crate::path::RawPath;
use crate::store::catalog::Listed;
use crate::store::{Ino, Inode, Link, MAX_DEPTH, Store, TreeId};
use crate::view::{Patterns, Standing, View};
use crate::workspace::session::SNAPSHOTS;

const FILES_PER_JOB: usize = 64;
const MOST_THREADS: usize = 8;
const REPORT_EVERY: Duration = Duration::from_millis(80);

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

#[derive(Default)]
struct Jobs {
    /// Newest first, so that only a few directories are open at once.
    stack: Vec<Job>,
    running: usize,
    failure: Option<Error>,
}

impl Jobs {
    fn is_over(&self) -> bool {
        self.failure.is_some() || (self.stack.is_empty() && self.running == 0)
    }
}

struct Import<'a> {
    store: &'a Store,
    tree: TreeId,
    root: &'a RawPath,
    exclude: Patterns,
    view: View,
    /// The store and other mounts, by their paths in the root: even a `stat` of one could hang.
    skipped: BTreeSet<RawPath>,
    next_ino: AtomicU64,
    found: AtomicU64,
    /// Files with several names, by device and inode. They are added once all names are counted.
    linked: Mutex<HashMap<(u64, u64), (Ino, Inode)>>,
    result: Mutex<Imported>,
    jobs: Mutex<Jobs>,
    work: Condvar,
    over: Condvar,
}

pub fn run(
    store: &Store,
    listed: &Listed,
    root: &RawPath,
    progress: &mut dyn FnMut(ImportProgress) -> Result<()>,
) -> Result<Imported> {
    let view = View::new(&listed.config.view)?;
    let skipped = skipped_paths(store, root)?;
    let file = File::open(root.as_path()).context(|| format!("cannot read {root}"))?;
    let top = OpenDir { file, ino: Ino::TOP, path: RawPath::default(), standing: view.top() };
    let jobs = Mutex::new(Jobs { stack: vec![Job::Top(Arc::new(top))], ..Jobs::default() });
    let (found, linked, result, work, over) = Default::default();
    let (tree, exclude) = (listed.tree, Patterns::new(&listed.config.exclude)?);
    let next_ino = (Ino::TOP.0 + 1).into();
    let import = Import {
        store,
        tree,
        root,
        exclude,
        view,
        skipped,
        next_ino,
        found,
        linked,
        result,
        jobs,
        work,
        over,
    };

    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    std::thread::scope(|scope| {
        (0..threads).for_each(|_| drop(scope.spawn(|| import.work())));
        import.report(&listed.identity.name, progress);
    });
    import.jobs.into_inner().failure.map_or(Ok(()), Err)?;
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

fn skipped_paths(store: &Store, root: &RawPath) -> Result<BTreeSet<RawPath>> {
    let (mounts, source) = (mounts::list()?, mounts::source(store.home())?);
    let home = RawPath::from(&store.home().dir().canonicalize()?);
    let own = mounts.iter().filter(|mount| mount.source == source).map(|mount| &mount.path);
    if let Some(holder) = own.chain([&home]).find(|holder| root.is_within(holder)) {
        let cause = format!("{root} is inside {holder}, which is this store or one of its mounts");
        return Err(Error::new(Reason::BadUsage, cause).hint("`wardfs export` makes a plain copy"));
    }
    let paths = mounts.iter().map(|mount| &mount.path).chain([&home]);
    Ok(paths
        .filter_map(|path| path.as_path().strip_prefix(root.as_path()).ok())
        .map(RawPath::from)
        .collect())
}

impl Import<'_> {
    fn report(&self, name: &str, progress: &mut dyn FnMut(ImportProgress) -> Result<()>) {
        let mut jobs = self.jobs.lock();
        while !jobs.is_over() && self.over.wait_for(&mut jobs, REPORT_EVERY).timed_out() {
            let reported = parking_lot::MutexGuard::unlocked(&mut jobs, || {
                let Imported { files, bytes, .. } = *self.result.lock();
                let total_files = self.found.load(Ordering::Relaxed);
                progress(ImportProgress { name: name.to_owned(), files, bytes, total_files })
            });
            jobs.failure = jobs.failure.take().or(reported.err());
        }
        self.work.notify_all();
    }

    fn work(&self) {
        let mut buffer = Vec::new();
        let mut jobs = self.jobs.lock();
        while !jobs.is_over() {
            let Some(job) = jobs.stack.pop() else {
                self.work.wait(&mut jobs);
                continue;
            };
            jobs.running += 1;
            let done =
                parking_lot::MutexGuard::unlocked(&mut jobs, || self.perform(job, &mut buffer));
            jobs.running -= 1;
            match done {
                Ok(more) => jobs.stack.extend(more),
                Err(error) => drop(jobs.failure.get_or_insert(error)),
            }
            self.work.notify_all();
        }
        self.over.notify_all();
    }

    fn perform(&self, job: Job, buffer: &mut Vec<u8>) -> Result<Vec<Job>> {
        match job {
            Job::Top(dir) => self.reading(&dir.path, || self.list(&dir)),
            Job::Directory { parent, name, ino, standing } => {
                let path = parent.path.join(name.as_bytes());
                self.check_depth(&path)?;
                self.reading(&path, || {
                    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
                    let file = openat(&parent.file, &*name, flags, Mode::empty())?.into();
                    self.list(&Arc::new(OpenDir { file, ino, path: path.clone(), standing }))
                })
            }
            Job::Files { parent, names } => self.files(&parent, names, buffer).map(|()| Vec::new()),
        }
    }

    /// Names only the top of a path that is too deep, since the whole would fill a screen.
    fn check_depth(&self, dir: &RawPath) -> Result<()> {
        if dir.components().count() <= MAX_DEPTH {
            return Ok(());
        }
        let mut top = self.root.clone();
        dir.components().take(4).for_each(|name| top.push(name));
        let cause = format!("cannot import {top}: directories nest more than {MAX_DEPTH} deep");
        Err(Error::new(Reason::BadUsage, cause).hint("list it under `exclude`"))
    }

    fn reading<T>(&self, path: &RawPath, read: impl FnOnce() -> Result<T>) -> Result<T> {
        read().context(|| format!("cannot import {}", self.root.join(path))).map_err(|error| {
            match error.reason() {
                Reason::Io => error.hint("make it readable, or list it under `exclude`"),
                _ => error,
            }
        })
    }

    fn list(&self, dir: &Arc<OpenDir>) -> Result<Vec<Job>> {
        let mut inode = file::attributes(&dir.file)?.1;
        let (mut jobs, mut entries, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for entry in Dir::from_fd(dir.file.try_clone()?.into())? {
            let entry = entry?;
            let name = entry.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            let path = dir.path.join(name.to_bytes());
            if self.skipped.contains(&path) {
                let warning = format!("{path} was not imported: it is another mount, or the store");
                self.result.lock().warnings.push(warning);
                continue;
            }
            if *path == *b".git"
                && let Some(outside) = OutsideRepository::of(self.root.as_path())
            {
                let (what, instead) = outside.describe();
                let warning = format!("{what}, so .git was not imported; for git, {instead}");
                self.result.lock().warnings.push(warning);
                continue;
            }
            let is_dir = match entry.file_type() {
                Some(kind) => kind == Type::Directory,
                None => match fstatat(&dir.file, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
                    Err(Errno::ENOENT) => continue,
                    stat => stat?.st_mode & libc::S_IFMT == libc::S_IFDIR,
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
