//! Writes an exported tree as plain files.
//!
//! Every file is reached by a directory's descriptor and one name, following no symlink, so
//! nothing lands outside the top and no path is too long.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use jiff::Timestamp;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{
    FchmodatFlags, Mode, SFlag, UtimensatFlags, fchmodat, mkdirat, mknodat, utimensat,
};
use nix::sys::time::TimeSpec;
use nix::unistd::{Uid, fchownat, getegid, geteuid, linkat, symlinkat, syncfs};

use crate::api::{Exported, ExportedNode};
use crate::client::Part;
use crate::error::{Context, Error, Reason, Result};
use crate::path::{Printable, RawPath};

/// Until it is complete, a node is its maker's alone.
const PRIVATE_FILE: Mode = Mode::S_IRUSR.union(Mode::S_IWUSR);

pub struct Unpacker {
    top: Rc<OwnedFd>,
    user: Uid,
    /// The directory used last, which is most often the next one too.
    recent: (RawPath, Rc<OwnedFd>),
    /// The file whose extents are arriving.
    file: Option<(File, ExportedNode)>,
    /// Their modes and times are set last, once nothing more is made in them.
    directories: Vec<ExportedNode>,
    /// What this user or this filesystem could not restore.
    warnings: Vec<String>,
}

impl Unpacker {
    pub fn new(dir: &Path) -> Result<Self> {
        let top = fs::create_dir_all(dir).and_then(|()| File::open(dir));
        let top = Rc::new(top.context(|| format!("cannot make {}", RawPath::from(dir)))?.into());
        Ok(Self {
            recent: (RawPath::default(), Rc::clone(&top)),
            top,
            user: geteuid(),
            file: None,
            directories: Vec::new(),
            warnings: Vec::new(),
        })
    }

    pub fn take(&mut self, part: Part<Exported>) -> Result<()> {
        match part {
            Part::Bytes(bytes) => self.with_file(|file| file.write_all(bytes)),
            Part::Item(Exported::Extent { offset }) => {
                self.with_file(|file| file.seek(SeekFrom::Start(offset)).map(drop))
            }
            Part::Item(Exported::Node(node)) => {
                self.finish_file()?;
                let path = node.path.clone();
                self.create(node).context(|| cannot_write(&path))
            }
            Part::Item(Exported::HardLink { path, first }) => {
                self.finish_file()?;
                self.link(&first, &path).context(|| cannot_write(&path))
            }
        }
    }

    /// Completes the tree and flushes it to disk. Returns the warnings.
    pub fn finish(mut self) -> Result<Vec<String>> {
        self.finish_file()?;
        while let Some(node) = self.directories.pop() {
            self.restore_metadata(&node).context(|| cannot_write(&node.path))?;
        }
        syncfs(&self.top).context(|| "cannot flush the export to disk")?;
        Ok(self.warnings)
    }

    fn create(&mut self, node: ExportedNode) -> io::Result<()> {
        let (dir, name) = self.locate(&node.path)?;
        match SFlag::from_bits_truncate(node.mode & libc::S_IFMT) {
            SFlag::S_IFDIR => {
                if !node.path.is_empty() {
                    mkdirat(&dir, name, Mode::S_IRWXU)?;
                }
                self.directories.push(node);
            }
            SFlag::S_IFREG => {
                let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
                self.file = Some((openat(&dir, name, flags, PRIVATE_FILE)?.into(), node));
            }
            SFlag::S_IFLNK => {
                symlinkat(node.target.as_deref().unwrap_or_default(), &dir, name)?;
                self.restore_metadata(&node)?;
            }
            special => {
                let made = mknodat(&dir, name, special, PRIVATE_FILE, node.rdev.into());
                if self.tolerate(made.map_err(Into::into), "the special file", &node)? {
                    self.restore_metadata(&node)?;
                }
            }
        }
        Ok(())
    }

    fn link(&mut self, first: &RawPath, path: &RawPath) -> io::Result<()> {
        let ((first_dir, first_name), (dir, name)) = (self.locate(first)?, self.locate(path)?);
        Ok(linkat(&first_dir, first_name, &dir, name, AtFlags::empty())?)
    }

    fn with_file(&mut self, act: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let Some((file, node)) = &mut self.file else {
            return Err(Error::new(Reason::Internal, "the daemon sent contents without a file"));
        };
        act(file).context(|| cannot_write(&node.path))
    }

    fn finish_file(&mut self) -> Result<()> {
        let Some((file, node)) = self.file.take() else { return Ok(()) };
        let finished = file.set_len(node.size).and_then(|()| self.restore_metadata(&node));
        finished.context(|| cannot_write(&node.path))
    }

    /// The order matters: a new owner clears capabilities and set-id bits, and the final mode
    /// may forbid the other steps.
    fn restore_metadata(&mut self, node: &ExportedNode) -> io::Result<()> {
        let (dir, name) = self.locate(&node.path)?;
        let has_its_owner = if self.user.is_root() {
            let (uid, gid) = (Some(node.uid.into()), Some(node.gid.into()));
            let owned = fchownat(&dir, name, uid, gid, AtFlags::AT_SYMLINK_NOFOLLOW);
            self.tolerate(owned.map_err(Into::into), "the owner of", node)?
        } else {
            (node.uid, node.gid) == (self.user.as_raw(), getegid().as_raw())
        };
        for (key, value) in &node.xattrs {
            let path = Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name);
            let set = xattr::set(path, key.as_path(), value);
            self.tolerate(set, &format!("the attribute {} of", Printable(key)), node)?;
        }
        let (atime, mtime) = (timespec(node.atime), timespec(node.mtime));
        let stamped = utimensat(&dir, name, &atime, &mtime, UtimensatFlags::NoFollowSymlink);
        self.tolerate(stamped.map_err(Into::into), "the times of", node)?;

        let mut mode = Mode::from_bits_truncate(node.mode);
        match node.mode & libc::S_IFMT {
            libc::S_IFLNK => return Ok(()),
            // Someone else's program must not come to run as this user.
            libc::S_IFREG if !has_its_owner => mode -= Mode::S_ISUID | Mode::S_ISGID,
            _ => {}
        }
        let changed = fchmodat(&dir, name, mode, FchmodatFlags::NoFollowSymlink);
        self.tolerate(changed.map_err(Into::into), "the mode of", node).map(drop)
    }

    /// Turns a lack of privilege or support into a warning. True if the step worked.
    fn tolerate(
        &mut self,
        step: io::Result<()>,
        what: &str,
        node: &ExportedNode,
    ) -> io::Result<bool> {
        let Err(error) = step else { return Ok(true) };
        if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::EINVAL | libc::EOPNOTSUPP)) {
            return Err(error);
        }
        self.warnings.push(format!("left out {what} {}: {error}", node.path));
        Ok(false)
    }

    /// The directory that holds `path`, and its name there.
    fn locate<'a>(&mut self, path: &'a RawPath) -> io::Result<(Rc<OwnedFd>, &'a OsStr)> {
        if path.components().any(|name| name == b"..") {
            return Err(io::Error::other("the path leaves the export"));
        }
        let mut ancestors = path.components();
        let name = ancestors.next_back().unwrap_or(b".");
        if !path.is_within(&self.recent.0) || *path == self.recent.0 {
            self.recent = (RawPath::default(), Rc::clone(&self.top));
        }
        let (reached, dir) = &mut self.recent;
        for ancestor in ancestors.skip(reached.components().count()) {
            let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
            *dir = Rc::new(openat(&*dir, ancestor, flags, Mode::empty())?);
            reached.push(ancestor);
        }
        Ok((Rc::clone(dir), OsStr::from_bytes(name)))
    }
}

fn cannot_write(path: &RawPath) -> String {
    format!("the export is incomplete: cannot write {path}")
}

/// The kernel wants the nanoseconds to count forwards, even before 1970.
fn timespec(time: Timestamp) -> TimeSpec {
    const SECOND: i128 = 1_000_000_000;
    let nanoseconds = time.as_nanosecond();
    TimeSpec::new(nanoseconds.div_euclid(SECOND) as _, nanoseconds.rem_euclid(SECOND) as _)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};

    use super::*;

    fn node(path: &str, mode: u32) -> ExportedNode {
        let time = Timestamp::from_nanosecond(-1_500_000_000).unwrap();
        ExportedNode {
            path: path.into(),
            mode,
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            rdev: 0,
            size: 0,
            atime: time,
            mtime: time,
            target: None,
            xattrs: Vec::new(),
        }
    }

    fn add(unpacker: &mut Unpacker, node: ExportedNode) -> Result<()> {
        unpacker.take(Part::Item(Exported::Node(node)))
    }

    #[test]
    fn a_tree_keeps_its_modes_times_links_and_holes() {
        let top = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::new(top.path()).unwrap();
        add(&mut unpacker, node("", libc::S_IFDIR | 0o750)).unwrap();
        add(&mut unpacker, node("d", libc::S_IFDIR | 0o555)).unwrap();
        add(&mut unpacker, node("fifo", libc::S_IFIFO | 0o640)).unwrap();
        let file = ExportedNode {
            size: 8 << 20,
            xattrs: vec![("user.k".into(), b"v".to_vec())],
            ..node("d/f", libc::S_IFREG | 0o4444)
        };
        add(&mut unpacker, file).unwrap();
        unpacker.take(Part::Item(Exported::Extent { offset: 1 << 20 })).unwrap();
        unpacker.take(Part::Bytes(b"data")).unwrap();
        let link = Exported::HardLink { path: "g".into(), first: "d/f".into() };
        unpacker.take(Part::Item(link)).unwrap();
        assert_eq!(unpacker.finish().unwrap(), [""; 0]);

        let stat = |path| fs::symlink_metadata(top.path().join(path)).unwrap();
        for (path, mode) in [("", 0o750), ("d", 0o555), ("fifo", 0o640), ("g", 0o4444)] {
            let found = stat(path);
            assert_eq!(found.mode() & 0o7777, mode, "{path}");
            assert_eq!((found.mtime(), found.mtime_nsec()), (-2, 500_000_000), "{path}");
        }
        assert!(stat("fifo").file_type().is_fifo());
        assert_eq!((stat("g").ino(), stat("g").size()), (stat("d/f").ino(), 8 << 20));
        assert!(stat("g").blocks() < 1024);
        assert_eq!(xattr::get(top.path().join("g"), "user.k").unwrap().unwrap(), b"v");
        assert!(fs::read(top.path().join("g")).unwrap()[1 << 20..].starts_with(b"data\0"));
        fs::set_permissions(top.path().join("d"), fs::Permissions::from_mode(0o700)).unwrap();
    }

    #[test]
    fn a_path_may_be_longer_than_the_kernel_takes() {
        let top = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::new(top.path()).unwrap();
        let path = |depth| vec!["n".repeat(255); depth].join("/");
        for depth in 0..20 {
            add(&mut unpacker, node(&path(depth), libc::S_IFDIR | 0o755)).unwrap();
        }
        unpacker.finish().unwrap();
        let deepest = (1..20).fold(OwnedFd::from(File::open(top.path()).unwrap()), |dir, _| {
            openat(&dir, path(1).as_str(), OFlag::O_RDONLY, Mode::empty()).unwrap()
        });
        assert_eq!(File::from(deepest).metadata().unwrap().mtime(), -2);
    }

    #[test]
    fn nothing_lands_outside_the_top() {
        let outside = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::new(&outside.path().join("top")).unwrap();
        let link = ExportedNode { target: Some("..".into()), ..node("up", libc::S_IFLNK | 0o777) };
        add(&mut unpacker, link).unwrap();
        for path in ["up/x", "../x", "up"] {
            assert!(add(&mut unpacker, node(path, libc::S_IFREG | 0o644)).is_err(), "{path}");
        }
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 1);
    }
}
