//! Brings over the objects that the plan needs and our side lacks.
//!
//! No object file is copied as it is. Git packs what is missing and names each object anew from its
//! bytes, so a corrupt one cannot arrive, and repacking on either side makes nothing travel.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use super::dir::lines;
use super::objects::{Objects, Oid};
use super::repository::{Replica, Repository};
use super::scratch::{Scratch, WORK};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::Content;

/// Has what arrives, and reads nothing else but the root's objects.
const ARRIVED: &str = "arrived";
const UNPACKED: &str = "unpacked";
/// Fewer objects are stored loose, as by `git fetch`.
const UNPACK_LIMIT: usize = 100;
/// Old histories have such trees, and `git fsck` only warns of them.
const STRICT: &str = "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore";

impl Repository<'_, '_> {
    pub fn transfer(&mut self) -> Result<()> {
        self.try_transfer().map_err(|error| match error.reason() {
            Reason::BadRepository => self.damaged(Replica::Theirs, error.cause()),
            _ => error,
        })
    }

    fn try_transfer(&mut self) -> Result<()> {
        let [mut ours, mut theirs] = [self.shallow(Replica::Ours)?, self.shallow(Replica::Theirs)?];
        if self.changed.iter().any(|name| **name == *b"shallow") {
            // They have fetched the history behind these commits.
            for id in self.shallow(Replica::Base)?.difference(&theirs) {
                if ours.contains(id) && self.has(Replica::Theirs, id)? {
                    ours.remove(id);
                    self.want(id, None);
                }
            }
        }
        let is_deepened = ours != self.shallow(Replica::Ours)?;
        let mut tips = Vec::new();
        for id in Vec::from_iter(self.plan.wanted.keys().cloned()) {
            tips.extend((is_deepened || !self.has(Replica::Ours, &id)?).then_some(id));
        }
        if tips.is_empty() && (!self.is_guarded() || self.plan.wanted.is_empty()) {
            return Ok(());
        }
        let mut range = id_lines(&tips);
        if self.plan.boundary.is_empty() {
            self.plan.boundary = self.refs(Replica::Ours)?.ids().cloned().collect();
        }
        for id in std::mem::take(&mut self.plan.boundary) {
            if !is_deepened && self.has(Replica::Ours, &id)? {
                range.extend(format!("^{id}\n").bytes());
            }
        }
        let shallow = id_lines(ours.union(&theirs));
        let sent =
            self.ask(|repository, scratch| repository.send(scratch, &tips, &range, &shallow))?;
        theirs.retain(|id| sent.contains(id));
        ours.append(&mut theirs);
        if self.is_guarded() {
            self.verify(&range, &id_lines(&ours))?;
        }
        match ours {
            _ if ours == self.shallow(Replica::Ours)? => {}
            _ if ours.is_empty() => self.remove(b"shallow")?,
            _ => self.put(b"shallow", &id_lines(&ours))?,
        }
        self.receive(sent.len())
    }

    /// The commits whose parents a copy lacks.
    pub fn shallow(&mut self, copy: Replica) -> Result<BTreeSet<Oid>> {
        let text = self.dir(copy).read(b"shallow")?.unwrap_or_default();
        Ok(Oid::all_in(&text, self.format).collect())
    }

    fn send(
        &mut self,
        scratch: &Scratch,
        tips: &[Oid],
        range: &[u8],
        shallow: &[u8],
    ) -> Result<BTreeSet<Oid>> {
        let is_checked = self.is_guarded() && self.on_disk().is_some();
        let arrived = scratch.init(ARRIVED, if is_checked { &["root"] } else { &[] })?;
        let (mut sent, mut list) = (BTreeSet::new(), Vec::new());
        if tips.is_empty() {
            return Ok(sent);
        }
        fs::write(scratch.path(WORK).join("shallow"), shallow)?;
        fs::write(arrived.join("shallow"), shallow)?;
        for line in lines(&scratch.git(WORK, &self.walk()?, range)?) {
            // The path after an id helps git to find deltas.
            let id =
                line.split(|&byte| byte == b' ').next().and_then(|w| Oid::parse(w, self.format));
            if let Some(id) = id
                && !self.has(Replica::Ours, &id)?
            {
                list.extend(line.iter().chain(b"\n"));
                sent.insert(id);
            }
        }
        if !sent.is_empty() {
            let (pack, args) =
                (scratch.path("pack"), ["pack-objects", "--stdout", "-q", "--delta-base-offset"]);
            scratch.run(WORK, &args, scratch.input(&list)?, File::create(&pack)?.into())?;
            let mut args = vec!["index-pack", "--stdin"];
            args.extend(if self.is_partial()? {
                Some("--promisor")
            } else {
                is_checked.then_some(STRICT)
            });
            scratch.run(ARRIVED, &args, File::open(pack)?, std::process::Stdio::null())?;
        }
        let mut arrived = Objects::at(arrived)?;
        for id in sent.iter().chain(tips) {
            if !arrived.is_packed(self.chunks, id)? && !self.has(Replica::Ours, id)? {
                // The root may borrow it from another repository.
                let ask = || scratch.git(ARRIVED, &["cat-file", "-e", &id.to_string()], b"");
                if sent.contains(id) || !is_checked || ask().is_err() {
                    return Err(bad(format!("the object {id} is missing or corrupt")));
                }
            }
        }
        Ok(sent)
    }

    /// The command that lists all objects in a range on its input.
    fn walk(&mut self) -> Result<[&'static str; 5]> {
        let missing = if self.is_partial()? { "--missing=allow-any" } else { "--missing=error" };
        Ok(["rev-list", "--objects", "--ignore-missing", missing, "--stdin"])
    }

    /// Checks the root's objects together with the new ones, out of reach of the agent's files.
    fn verify(&mut self, range: &[u8], shallow: &[u8]) -> Result<()> {
        let scratch = self.scratch()?;
        fs::write(scratch.path(ARRIVED).join("shallow"), shallow)?;
        scratch.git(ARRIVED, &[&self.walk()?[..], &["--quiet"]].concat(), range)?;
        let wanted = &self.plan.wanted;
        let args = ["cat-file", "--buffer", "--batch-check=%(objecttype)"];
        let kinds = scratch.git(ARRIVED, &args, &id_lines(wanted.keys()))?;
        for ((id, wanted), found) in wanted.iter().zip(lines(&kinds)) {
            if let Some(kind) = wanted.filter(|kind| kind.as_bytes() != found) {
                return Err(bad(format!("the object {id} is not a {kind}")));
            }
        }
        Ok(())
    }

    fn receive(&mut self, count: usize) -> Result<()> {
        let scratch = self.scratch()?;
        let mut from = scratch.path(ARRIVED);
        if (1..UNPACK_LIMIT).contains(&count) && !self.is_partial()? {
            from = scratch.init(UNPACKED, &[])?;
            let pack = File::open(scratch.path("pack"))?;
            scratch.run(UNPACKED, &["unpack-objects", "-q"], pack, std::process::Stdio::null())?;
        }
        let mut names = Vec::new();
        for dir in file_names(&from, &"objects".into())? {
            names.extend(file_names(&from, &dir)?);
        }
        names.retain(|name| !name.is_within(b"objects/info"));
        // Git uses a pack as soon as it has an index.
        names.sort_by_key(|name| (name.ends_with(b".idx"), name.clone()));
        for name in names {
            let file = File::open(from.join(name.as_path()))?;
            let content = Content::put_from(self.chunks, &file, file.metadata()?.len())?;
            if self.dir(Replica::Ours).get(&name)?.is_none() {
                let file = self.new_file(content, true)?;
                self.merge.write(&self.git_dir.join(&name), Some(file))?;
            }
        }
        Ok(())
    }
}

pub fn file_names(top: &Path, dir: &RawPath) -> Result<Vec<RawPath>> {
    let entries = fs::read_dir(top.join(dir.as_path()))?;
    entries.map(|entry| Ok(dir.join(&RawPath::from(&entry?.file_name())))).collect()
}

pub fn id_lines<'a>(ids: impl IntoIterator<Item = &'a Oid>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| format!("{id}\n").into_bytes()).collect()
}

fn bad(cause: String) -> Error {
    Error::new(Reason::BadRepository, cause)
}
