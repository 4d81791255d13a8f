//! Repositories of wardfs's own making, the only ones in which a merge runs git. They are given
//! objects and other data, and never a hook or a line of configuration from either side.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, FileExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::config::Format;
use crate::error::{Context, Error, Reason, Result};
use crate::path::Printable;
use crate::store::{Chunks, Content};

/// Reads the root's objects, and then those in [`COPIES`].
pub const WORK: &str = "work";
/// Has only the objects that were copied out of the store, or made by the merge.
pub const COPIES: &str = "copies";
const COMPLAINT_LINES: usize = 3;

/// A temporary directory, removed when this is dropped.
pub struct Scratch {
    dir: PathBuf,
    format: Format,
}

impl Scratch {
    /// `root` is the root's copy of the repository, whose objects git then reads in place.
    pub fn new(parent: &Path, format: Format, root: Option<&Path>) -> Result<Self> {
        let dir = parent.join(format!("git-{}", uuid::Uuid::new_v4()));
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).context(|| dir.display())?;
        let scratch = Self { dir, format: Format { reftable: false, ..format } };
        if let Some(root) = root {
            symlink(root, scratch.path("root"))?;
        }
        scratch.init(COPIES, &[])?;
        scratch.init(WORK, if root.is_some() { &["root", COPIES] } else { &[COPIES] })?;
        Ok(scratch)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    /// Makes an empty repository, in place of any of that name, that reads the objects of `lenders`.
    pub fn init(&self, name: &str, lenders: &[&str]) -> Result<PathBuf> {
        let git_dir = self.path(name);
        if git_dir.exists() {
            fs::remove_dir_all(&git_dir)?;
        }
        for dir in ["objects/info", "objects/pack", "refs"] {
            fs::create_dir_all(git_dir.join(dir))?;
        }
        let alternates = lenders.iter().map(|lender| format!("../../{lender}/objects\n"));
        fs::write(git_dir.join("objects/info/alternates"), String::from_iter(alternates))?;
        fs::write(git_dir.join("HEAD"), "ref: refs/heads/none\n")?;
        fs::write(git_dir.join("config"), self.format.config())?;
        Ok(git_dir)
    }

    pub fn git(&self, repository: &str, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.run(repository, args, self.input(input)?, Stdio::piped())
    }

    /// A file, since writing to a pipe could block while git's output waits to be read.
    pub fn input(&self, bytes: &[u8]) -> Result<File> {
        fs::write(self.path("input"), bytes)?;
        Ok(File::open(self.path("input"))?)
    }

    pub fn run(&self, repository: &str, args: &[&str], input: File, out: Stdio) -> Result<Vec<u8>> {
        let mut git = crate::git::command();
        git.env("GIT_DIR", self.path(repository)).args(args).current_dir(&self.dir);
        let output = git.stdin(input).stdout(out).output().map_err(|error| {
            Error::new(Reason::Io, format!("cannot run git: {error}")).hint("install git")
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let lines = super::dir::lines(&output.stderr).take(COMPLAINT_LINES);
        let complaint = Vec::from_iter(lines.map(|line| Printable(line).to_string())).join("; ");
        if complaint.contains("No space left") || complaint.contains("Out of diskspace") {
            return Err(nix::Error::ENOSPC.into());
        }
        let command = args.first().unwrap_or(&"");
        Err(Error::new(Reason::BadRepository, format!("git {command} failed: {complaint}")))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.dir));
    }
}

pub fn copy_out(chunks: &Chunks, content: Content, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = File::create(to)?;
    file.set_len(content.size)?;
    content.for_each_run(chunks, 0..content.size, |at, bytes| Ok(file.write_all_at(bytes, at)?))
}
