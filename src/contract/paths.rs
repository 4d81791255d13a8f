//! The items that name a path: indexes, caches and files.

use std::io::Read;
use std::ops::ControlFlow;

use indicatif::HumanBytes;

use super::entries::{self, read_blocks};
use super::files::{Entry, Files};
use super::locate::{Located, Locator};
use super::memo::recall;
use super::{Check, excerpt};
use crate::config::Class;
use crate::config::contract::{Cache, Count, FileKind, Index, Need, Probe, RequiredFile};
use crate::config::version::{VersionRange, first_version};
use crate::error::Result;
use crate::path::RawPath;
use crate::sha256::Sha256;
use crate::text;

const MAX_VERSION_BYTES: u64 = 4096;
const RESTORE: &str = "put it back";

impl Check<'_, '_> {
    pub(super) fn paths(&mut self, path: &RawPath) -> Result<()> {
        let item = self.item;
        let mountpoint = item.health.as_ref().filter(|health| health.probe == Probe::Mountpoint);
        let usual = self.with.host.timeout;
        self.with.host.timeout = item.health.as_ref().map_or(usual, |health| health.timeout);
        let checked = self.locate(path).and_then(|found| {
            let Some(found) = found else { return Ok(()) };
            let is_outside = found.entry.is_some() && found.path.as_path().is_absolute();
            self.result.outside = is_outside.then(|| found.path.clone());
            if mountpoint.is_none() || self.is_mounted(&found)? {
                match &item.need {
                    Need::Index(index) => self.index(index, &found)?,
                    Need::Cache(cache) => self.cache(cache, &found)?,
                    Need::File(file) => self.file(file, &found)?,
                    _ => {}
                }
            }
            Ok(())
        });
        self.with.host.timeout = usual;
        checked
    }

    /// None if a symlink is in the way, which is a violation.
    fn locate(&mut self, path: &RawPath) -> Result<Option<Located>> {
        let wants_link = matches!(
            self.item.need,
            Need::File(RequiredFile { kind: Some(FileKind::Symlink), .. })
        );
        let follows = [self.item.allow_symlink, self.item.allow_symlink && !wants_link];
        self.depend_on(path);
        let found = self.follow(path, follows)?;
        self.at = Some(found.path.clone());
        match &found.entry {
            Some(link)
                if link.kind() == FileKind::Symlink && (found.is_cut_short || !wants_link) =>
            {
                let link = format!("a symlink from {} to {}", found.path, link.target);
                let fix = "replace it with the real thing, or set `allow-symlink: true`";
                self.violation("allow-symlink", "no symlink on the way", link, fix);
                Ok(None)
            }
            _ => Ok(Some(found)),
        }
    }

    pub(super) fn follow(&mut self, path: &RawPath, follows: [bool; 2]) -> Result<Located> {
        let with = &mut *self.with;
        let workspace = Some((with.root, &mut *with.files as &mut dyn Files));
        let found = Locator { workspace, host: &mut with.host, follows }.locate(path)?;
        let reached = (!found.is_cut_short).then_some(&found.path);
        found.via.iter().chain(reached).for_each(|path| self.depend_on(path));
        Ok(found)
    }

    pub(super) fn depend_on(&mut self, path: &RawPath) {
        if path.as_path().is_absolute() {
            self.result.is_external = true;
        } else if !self.result.paths.contains(path) {
            self.result.paths.push(path.clone());
        }
    }

    fn files(&mut self, path: &RawPath) -> &mut dyn Files {
        if path.as_path().is_absolute() { &mut self.with.host } else { &mut *self.with.files }
    }

    fn is_mounted(&mut self, found: &Located) -> Result<bool> {
        let (host, path) = (&self.with.host, &found.path);
        let problem = match host.mount_at(path.as_path()) {
            _ if path.as_path().is_relative() => {
                "a path in the workspace, which holds no mounts".into()
            }
            None if found.entry.is_none() => "nothing".into(),
            None => "nothing mounted there".into(),
            // The kernel may answer `stat` from its cache, but not this.
            Some(_) => match host.ask(path, |path| Ok(nix::sys::statvfs::statvfs(path)?))? {
                Ok(_) => return Ok(true),
                Err(error) => error.to_string(),
            },
        };
        self.violation("health", "a mount that answers", problem, "mount it again");
        Ok(false)
    }

    /// A missing path is a violation, unless `health` stands for that test and `is_needed` is false.
    fn present<'e>(&mut self, found: &'e Located, is_needed: bool) -> Option<&'e Entry> {
        let path = &found.path;
        if found.entry.is_none() && (is_needed || self.item.health.is_none()) {
            self.violation("", format!("{path} to exist"), "nothing", RESTORE);
        } else if let Some(entry) = &found.entry
            && self.class(path, entry) == Some(Class::Hidden)
        {
            let fix = "change the view, if this agent needs it";
            let finding = self.finding("", "the agent to see it", "a view that hides it", fix);
            self.result.warnings.push(finding);
        }
        found.entry.as_ref()
    }

    fn class(&self, path: &RawPath, entry: &Entry) -> Option<Class> {
        let standing = || self.with.view.standing(path, entry.kind() == FileKind::Directory);
        path.as_path().is_relative().then(|| standing().class())
    }

    fn index(&mut self, index: &Index, found: &Located) -> Result<()> {
        let path = &found.path;
        // Even if the database is gone, since it must not come back beside another's log.
        if matches!(index.count, Count::Rows(_)) {
            entries::beside_database(path).iter().for_each(|path| self.depend_on(path));
        }
        let least = index.min_entries.unwrap_or(u64::from(self.item.health.is_none()));
        let Some(entry) = self.present(found, least > 0 || index.version.is_some()) else {
            return Ok(());
        };
        let expected = match &index.count {
            Count::Files => at_least(least, "non-empty file"),
            Count::Lines => at_least(least, "line"),
            Count::Rows(table) => format!("{} in {table}", at_least(least, "row")),
        };
        let found = match entries::count(self.files(path), path, entry, &index.count, least) {
            Ok(count) => (count < least).then(|| count.to_string()),
            Err(error) => Some(excerpt(error.cause())),
        };
        if let Some(found) = found {
            let fix = "build the index again";
            self.violation("min-entries", expected, found, fix);
        }
        index
            .version
            .iter()
            .zip(&index.version_file)
            .try_for_each(|(version, file)| self.version(version, file, &index.path))
    }

    fn version(&mut self, expected: &str, file: &RawPath, index: &RawPath) -> Result<()> {
        let Some(mut found) = self.locate(file)? else { return Ok(()) };
        if found.entry.is_none() && file.as_path().is_relative() && !file.is_within(index) {
            let Some(inside) = self.locate(&index.join(file))? else { return Ok(()) };
            found = if inside.entry.is_some() { inside } else { found };
        }
        let problem = match found.entry.as_ref().map(Entry::kind) {
            None => format!("no file {file}"),
            Some(FileKind::File) => {
                let mut bytes = Vec::new();
                self.files(&found.path)
                    .open(&found.path)?
                    .take(MAX_VERSION_BYTES)
                    .read_to_end(&mut bytes)?;
                let text = String::from_utf8_lossy(&bytes);
                match text.trim_start_matches('\u{FEFF}').trim() {
                    text if is_version(expected, text) => return Ok(()),
                    "" => "an empty file".to_owned(),
                    // An agent could point a symlink at a file that it may not read.
                    _ if !found.via.is_empty() => format!("another in {}", found.path),
                    text => excerpt(text),
                }
            }
            Some(kind) => format!("{kind} at {file}"),
        };
        self.violation(
            "version",
            expected,
            problem,
            "bring the index up to date, or change `version`",
        );
        Ok(())
    }

    fn cache(&mut self, cache: &Cache, found: &Located) -> Result<()> {
        let path = &found.path;
        let count = match found.entry.as_ref().map(Entry::kind) {
            Some(FileKind::Directory) if cache.min_files > 0 => {
                self.files(path).count(path, cache.min_files)?
            }
            Some(FileKind::Directory) | None => 0,
            Some(kind) => {
                self.violation("", FileKind::Directory, kind, "remove it");
                return Ok(());
            }
        };
        let mark = format!("{} {}", self.item.key, cache.min_files);
        if count >= cache.min_files {
            self.result.warm = (cache.min_files > 0).then_some(mark);
        } else {
            self.result.is_lacking = true;
            let expected = at_least(cache.min_files, "non-empty file");
            if self.with.warm.contains(&mark) {
                self.violation("min-free-blocks", expected, count, RESTORE);
            } else {
                let finding = self.finding(
                    "min-free-blocks",
                    expected,
                    count,
                    "none: it is still warming up",
                );
                self.result.warnings.push(finding);
            }
        }
        // In the workspace, the write that would pass the size is refused.
        if let Some(most) = cache.max_size.filter(|_| path.as_path().is_absolute()) {
            let mut total = 0u64;
            self.with.host.walk(path, &mut |_, size| {
                total = total.saturating_add(size);
                ControlFlow::Continue(())
            })?;
            if total > most {
                let expected = format!("at most {}", HumanBytes(most));
                self.violation("max-size", expected, HumanBytes(total), "remove some of its files");
            }
        }
        Ok(())
    }

    fn file(&mut self, file: &RequiredFile, found: &Located) -> Result<()> {
        let RequiredFile { kind, min_size, sha256, writable, .. } = file;
        let has_contents = min_size.is_some() || sha256.is_some();
        let Some(entry) = self.present(found, has_contents || kind.is_some() || writable.is_some())
        else {
            return Ok(());
        };
        if let Some(kind) =
            kind.or(has_contents.then_some(FileKind::File)).filter(|kind| *kind != entry.kind())
        {
            self.violation("type", kind, entry.kind(), RESTORE);
            return Ok(());
        }
        if let Some(least) = min_size.filter(|least| entry.size < *least) {
            let expected = at_least(least, "byte");
            self.violation("min-size", expected, format!("{} bytes", entry.size), RESTORE);
        }
        if let Some(expected) = sha256 {
            let (files, path) = (self.files(&found.path), std::slice::from_ref(&found.path));
            let digest =
                recall(files, path, "sha256".into(), |files| sha256_of(files, &found.path))?;
            if digest != *expected {
                let digest = if found.via.is_empty() { &digest } else { "another" };
                self.violation("sha256", expected, digest, "restore it, or change `sha256`");
            }
        }
        if let Some(class) = self.class(&found.path, entry) {
            self.writable(*writable, class == Class::ReadWrite && entry.mode & libc::S_IWUSR != 0);
        }
        Ok(())
    }

    pub(super) fn writable(&mut self, expected: Option<bool>, found: bool) {
        let word = |is_writable| if is_writable { "writable" } else { "read-only" };
        if expected == Some(!found) {
            let fix = "change its mode, the view or `sandbox.writable`";
            self.violation("writable", word(!found), word(found), fix);
        }
    }
}

fn at_least(number: u64, noun: &str) -> String {
    format!("at least {}", text::count(number, noun))
}

fn sha256_of(files: &mut dyn Files, path: &RawPath) -> Result<String> {
    let mut hasher = Sha256::new();
    read_blocks(files, path, |block| {
        hasher.update(block);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(hex::encode(hasher.finalize()))
}

fn is_version(expected: &str, text: &str) -> bool {
    let range = VersionRange::has_operator(expected).then(|| expected.parse::<VersionRange>().ok());
    text == expected.trim()
        || range.flatten().is_some_and(|range| range.admits(first_version(text).unwrap_or(text)))
}
