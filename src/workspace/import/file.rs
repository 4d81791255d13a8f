//! Imports what is not a directory.

use std::ffi::{CStr, CString};

use nix::dir::Type;
use nix::sys::stat::FileStat;

use super::{Import, OpenDir};
use crate::error::Result;
use crate::path::RawPath;
use crate::root::links;
use crate::root::read::{self, Found, read_at};
use crate::store::{CHUNK, Inode, Link};
use crate::view::secrets;

impl Import<'_> {
    pub(super) fn files(
        &self,
        dir: &OpenDir,
        names: Vec<(CString, Option<Type>)>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let (mut inodes, mut entries, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (name, kind) in names {
            let path = dir.path.join(name.as_bytes());
            let found = self.reading(&path, || self.file(dir, &name, kind, &path, buffer))?;
            let Some((stat, inode)) = found else { continue };
            bytes += inode.content.size;
            let ino = if stat.st_nlink > 1 {
                let mut linked = self.linked.lock();
                let first = || (self.new_ino(), Inode { nlink: 0, ..inode });
                let (ino, inode) = linked.entry((stat.st_dev, stat.st_ino)).or_insert_with(first);
                inode.nlink += 1;
                *ino
            } else {
                let ino = self.new_ino();
                inodes.push((ino, inode));
                ino
            };
            entries.push((Link::new(dir.ino, name.as_bytes()), Some(ino)));
        }
        let files = entries.len() as u64;
        self.store.import(self.tree, inodes, entries, bytes)?;
        let mut result = self.result.lock();
        result.files += files;
        result.bytes += bytes;
        Ok(())
    }

    /// `None` if it has vanished since it was listed.
    fn file(
        &self,
        dir: &OpenDir,
        name: &CStr,
        kind: Option<Type>,
        path: &RawPath,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<(FileStat, Inode)>> {
        let found = read::open(&dir.file, name.to_bytes(), kind == Some(Type::File))?;
        let Some(Found { stat, mut inode, file }) = found else { return Ok(None) };
        let Some(file) = file else {
            if inode.is_symlink() {
                self.keep_inside(path, &mut inode);
            }
            return Ok(Some((stat, inode)));
        };
        if secrets::may_be_secret(path)
            && secrets::is_secret(path, read_at(&file, 0, CHUNK, buffer)?)
        {
            self.result.lock().secrets.push(path.clone());
        }
        if name == c".git" {
            self.check_git_file(path, read_at(&file, 0, CHUNK, buffer)?);
        }
        let is_known =
            stat.st_nlink > 1 && self.linked.lock().contains_key(&(stat.st_dev, stat.st_ino));
        if !is_known {
            let report = |bytes| {
                self.pool.check()?;
                self.store.import(self.tree, Vec::new(), Vec::new(), bytes)
            };
            (inode.content, inode.allocated) =
                read::content((self.store, self.tree), &file, &stat, buffer, report)?;
        }
        Ok(Some((stat, inode)))
    }

    fn keep_inside(&self, path: &RawPath, link: &mut Inode) {
        let mut result = self.result.lock();
        result.secrets.extend(links::secrets_behind(self.root, path, link.target()));
        if let Some(target) = links::relative_target(self.root, path, link.target()) {
            result.made_relative.push(path.clone());
            link.edit_extra(|extra| extra.target = target);
        }
    }

    /// Warns of a `.git` file whose repository is not the workspace's own copy.
    fn check_git_file(&self, path: &RawPath, text: &[u8]) {
        let Some(gitdir) = text.strip_prefix(b"gitdir: ") else { return };
        let gitdir = RawPath(gitdir.trim_ascii_end().to_vec());
        if gitdir.as_path().is_absolute() {
            self.result.lock().warnings.push(format!(
                "{path} leads to {gitdir}: git in the mount changes that repository, \
                 with no record and no rollback; import a clone instead, or `exclude` it"
            ));
        }
    }
}
