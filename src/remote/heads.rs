//! Each workspace's numbered heads on a remote: finding them, and adding the next.

use super::Remote;
use crate::audit::Head;
use crate::error::{Context, Error, Reason, Result};
use crate::store::Digest;
use crate::transfer::{MAX_MANIFEST, Manifest, require};

const HEADS: &str = "heads";
const MOST_CANDIDATES: usize = 20;
const MOST_EARLIER: usize = 32;

impl Remote {
    /// Whoever has the public key can encrypt, so with a key this is a MAC.
    fn head_check(&self, manifest: &[u8]) -> Vec<u8> {
        match &self.key {
            Some(key) => key.mac("head", manifest).as_ref().to_vec(),
            None => Digest::of(manifest).0.to_vec(),
        }
    }

    /// The newest head in a directory of `heads`, and its number.
    pub(super) fn newest(&self, directory: &str) -> Result<Option<(u64, Manifest)>> {
        let names = self.storage.objects(&format!("{HEADS}/{directory}"))?;
        let numbers = names.iter().filter_map(|name| name.parse::<u32>().ok());
        let number = numbers.max().map(u64::from);
        number.map(|number| Ok((number, self.head(directory, number)?))).transpose()
    }

    /// The last of the heads before a number that is among some. It only saves work, so one that
    /// cannot be read ends the search.
    pub(super) fn earlier(&self, directory: &str, number: u64, among: &[Head]) -> Option<Manifest> {
        let numbers = (1..number).rev().take(MOST_EARLIER);
        let mut manifests = numbers.map_while(|number| self.head(directory, number).ok());
        manifests.find(|manifest| among.contains(&manifest.head))
    }

    fn head(&self, directory: &str, number: u64) -> Result<Manifest> {
        let name = head_name(directory, number);
        let head = self.read(&name, MAX_MANIFEST)?;
        let (check, manifest) = head.split_at(head.len().min(size_of::<Digest>()));
        let is_whole = match &self.key {
            Some(key) => key.has_made("head", manifest, check),
            None => self.head_check(manifest) == check,
        };
        require(is_whole, "it fails its checksum").context(|| &name)?;
        let manifest = Manifest::from_bytes(manifest)?;
        let is_in_place = self.disguise("name", &manifest.identity.name) == directory;
        require(is_in_place, "it is another workspace's").context(|| &name)?;
        Ok(manifest)
    }

    pub(super) fn move_head(
        &self,
        directory: &str,
        number: u64,
        manifest: &Manifest,
    ) -> Result<()> {
        let (name, bytes) = (&head_name(directory, number), manifest.to_bytes()?);
        let head = [self.head_check(&bytes), bytes].concat();
        // A request that was repeated finds its own first try.
        if self.storage.create(name, self.seal(head.clone())?)?
            || self.read(name, MAX_MANIFEST)? == head
        {
            return Ok(());
        }
        Err(Error::new(Reason::Diverged, "another push got there first").hint(
            "nothing is lost: run `wardfs pull`, merge the fork if one arrives, and push again",
        ))
    }

    pub(super) fn find(&self, name: Option<&str>) -> Result<Manifest> {
        let named = name.map(|name| self.newest(&self.disguise("name", name))).transpose()?;
        if let Some((_, manifest)) = named.flatten() {
            return Ok(manifest);
        }
        let directories = self.storage.directories(HEADS)?;
        let mut found = Vec::new();
        for directory in directories.iter().take(MOST_CANDIDATES) {
            found.extend(self.newest(directory)?.map(|(_, manifest)| manifest));
        }
        let is_meant =
            |it: &Manifest| name.map_or(directories.len() == 1, |id| id == it.identity.id);
        if let Some(index) = found.iter().position(is_meant) {
            return Ok(found.swap_remove(index));
        }
        let mut names = Vec::from_iter(found.into_iter().map(|manifest| manifest.identity.name));
        names.sort_unstable();
        let (reason, cause) = match name {
            Some(name) => (Reason::UnknownWorkspace, format!("it has no workspace named {name}")),
            None if names.is_empty() => (Reason::UnknownWorkspace, "it has no workspace".into()),
            None => (Reason::AmbiguousWorkspace, "it has several workspaces".into()),
        };
        let more = if directories.len() > MOST_CANDIDATES { ", and more" } else { "" };
        let hint = match names.is_empty() {
            true => "no push to it has finished, so push again".into(),
            false => format!("pick one with -w: {}{more}", names.join(", ")),
        };
        Err(Error::new(reason, cause).hint(hint).detail("candidates", names))
    }
}

fn head_name(directory: &str, number: u64) -> String {
    format!("{HEADS}/{directory}/{number:010}")
}
