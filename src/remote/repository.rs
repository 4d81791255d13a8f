//! A remote: its marker, each workspace's heads, and pushing and pulling. No object is ever
//! changed or deleted, and a head is written only after all that it names.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::key::{Key, damage, encrypt_to, needs_key, wrong_key};
use super::packs::{Download, Pool};
use super::storage::Storage;
use super::{Departed, Progress, Sent, emit, receive};
use crate::api::{Emit, Emitted, Lineage, Received, Target};
use crate::client::Client;
use crate::config::{WorkspaceConfig, check_name};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::Printable;
use crate::store::Digest;
use crate::transfer::{FORMAT, MAX_MANIFEST, Manifest, check_format, require, unsound};

const MARKER: &str = "wardfs.json";
const HEADS: &str = "heads";
/// What `age` may add to an object, and more.
const OVERHEAD: usize = 1 << 20;
const MOST_CANDIDATES: usize = 20;

#[derive(PartialEq, Serialize, Deserialize)]
struct Marker {
    format: u32,
    /// Tells keys apart, and nothing about them.
    key: Option<String>,
}

pub struct Remote {
    pub(super) storage: Storage,
    key: Option<Key>,
    shown: String,
    uploaded: AtomicU64,
}

impl Remote {
    /// For pulling. It writes nothing.
    pub fn open(url: &str, key: Option<Key>) -> Result<Self> {
        Self::with(url, key, false, |remote| match remote.check_marker()? {
            true => Ok(()),
            false => Err(Error::new(Reason::UnknownWorkspace, "nothing has been pushed there")
                .hint("check the URL, and that its bucket exists")),
        })
    }

    /// For pushing. A new remote is encrypted for good, or never.
    pub fn open_or_create(url: &str, key: Option<Key>) -> Result<Self> {
        Self::with(url, key, true, |remote| {
            let marker = serde_json::to_vec(&remote.marker()).map_err(std::io::Error::from)?;
            if !remote.check_marker()? && !remote.storage.create(MARKER, marker.clone())? {
                remote.check_marker()?;
            }
            if !remote.storage.create(MARKER, marker)? {
                return Ok(());
            }
            let cause = "it ignores conditional writes, so one push could overwrite another";
            Err(Error::new(Reason::RemoteFailed, cause)
                .hint("use a server that honours `If-None-Match`, or a directory"))
        })
    }

    fn with(
        url: &str,
        key: Option<Key>,
        creates: bool,
        check: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<Self> {
        let shown = Printable(crate::audit::mask(url).as_bytes()).to_string();
        let doing = || format!("cannot use {shown}");
        let storage = Storage::open(url, creates).context(doing)?;
        let remote = Self { storage, key, shown: shown.clone(), uploaded: AtomicU64::new(0) };
        check(&remote).context(doing).map(|()| remote)
    }

    fn marker(&self) -> Marker {
        Marker {
            format: FORMAT,
            key: self.key.as_ref().map(|key| hex::encode(key.mac("key", &[]))),
        }
    }

    /// False if there is none.
    fn check_marker(&self) -> Result<bool> {
        let Some(bytes) = self.storage.get(MARKER, OVERHEAD)? else { return Ok(false) };
        let found: Marker =
            serde_json::from_slice(&bytes).map_err(|_| unsound("its wardfs.json is malformed"))?;
        check_format(found.format)?;
        match (&found.key, &self.key) {
            _ if found == self.marker() => Ok(true),
            (Some(_), Some(_)) => Err(wrong_key()),
            (Some(_), None) => Err(needs_key()),
            (None, _) => Err(Error::new(Reason::WrongKey, "it is not encrypted, and a key is set")
                .hint("use another prefix or directory, or drop --key and WARDFS_KEY_FILE")),
        }
    }

    /// What stands for a workspace's name or a family's id in objects' names.
    pub(super) fn disguise(&self, purpose: &str, name: &str) -> String {
        match &self.key {
            Some(key) => hex::encode(key.mac(purpose, name.as_bytes())),
            // Object names are safe in ASCII alone, and some servers fold their case.
            None => hex::encode(Digest::of(name.as_bytes()).0),
        }
        .split_off(32)
    }

    pub(super) fn seal(&self, plain: Vec<u8>) -> Result<Vec<u8>> {
        let sealed = match &self.key {
            None => plain,
            Some(key) => {
                let room = Vec::with_capacity(plain.len() + plain.len() / 1024 + 4096);
                let mut sealed = encrypt_to(&key.recipients()?, room)?;
                sealed.write_all(&plain)?;
                sealed.finish()?
            }
        };
        self.uploaded.fetch_add(sealed.len() as u64, Ordering::Relaxed);
        Ok(sealed)
    }

    /// An object that must exist, decrypted.
    pub(super) fn read(&self, name: &str, limit: usize) -> Result<Vec<u8>> {
        let read = || {
            let sealed = self.storage.get(name, limit + OVERHEAD)?;
            let sealed = sealed.ok_or_else(|| unsound("it is missing"))?;
            let Some(key) = &self.key else { return Ok(sealed) };
            let mut plain = Vec::with_capacity(sealed.len());
            key.decrypt(&sealed[..])?.read_to_end(&mut plain).map_err(damage)?;
            Ok::<_, Error>(plain)
        };
        read().context(|| name)
    }

    /// Whoever has the public key can encrypt, so with a key this is a MAC.
    fn head_check(&self, manifest: &[u8]) -> Vec<u8> {
        match &self.key {
            Some(key) => key.mac("head", manifest).as_ref().to_vec(),
            None => Digest::of(manifest).0.to_vec(),
        }
    }

    /// The newest head in a directory of `heads`, and its number.
    fn newest(&self, directory: &str) -> Result<Option<(u64, Manifest)>> {
        let names = self.storage.objects(&format!("{HEADS}/{directory}"))?;
        let numbers = names.iter().filter_map(|name| name.parse::<u32>().ok());
        let Some(number) = numbers.max().map(u64::from) else { return Ok(None) };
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
        Ok(Some((number, manifest)))
    }

    pub fn push(
        &self,
        client: &mut Client,
        target: Target,
        with_secrets: bool,
        progress: Progress,
    ) -> Result<Sent> {
        let known = client.call(Lineage { target })?;
        let mut push = || {
            let directory = self.disguise("name", &known.name);
            let (number, previous) = self.newest(&directory)?.unzip();
            let call = Emit {
                target: Target { workspace: Some(known.id.clone()), cwd: None },
                previous: previous.as_ref().map(Manifest::to_hex).transpose()?,
                with_secrets: with_secrets || self.key.is_some(),
                record_only: false,
            };
            let pool = Pool::new(self, previous.as_ref().map_or(&known.family, |it| &it.family));
            let (outcome, manifest) =
                match (pool.upload(|take| emit(client, call, progress, take))?, previous) {
                    (Emitted::Manifest(manifest), _) => {
                        let manifest = Manifest::from_hex(&manifest)?;
                        self.move_head(&head_name(&directory, number.unwrap_or(0) + 1), &manifest)?;
                        (Departed::Sent, manifest)
                    }
                    (Emitted::UpToDate, Some(previous)) => (Departed::UpToDate, previous),
                    (Emitted::Behind, Some(previous)) => (Departed::Behind, previous),
                    (_, None) => {
                        return Err(Error::new(Reason::Internal, "the daemon sent no manifest"));
                    }
                };
            Ok(Sent::of(
                &manifest,
                outcome,
                self.uploaded.load(Ordering::Relaxed),
                self.key.is_some(),
            ))
        };
        push().context(|| format!("cannot push {} to {}", known.name, self.shown))
    }

    fn move_head(&self, name: &str, manifest: &Manifest) -> Result<()> {
        let bytes = manifest.to_bytes()?;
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

    /// Without a name, the remote must hold only one workspace.
    pub fn pull(
        &self,
        home: &Home,
        name: Option<&str>,
        own: impl FnOnce(&str) -> Result<Option<WorkspaceConfig>>,
        progress: Progress,
    ) -> Result<Received> {
        name.map(|name| check_name("workspace", name)).transpose()?;
        let doing = || format!("cannot pull from {}", self.shown);
        let manifest = self.find(name).context(doing)?;
        let own = own(&manifest.identity.name)?;
        let mut client = Client::connect(home)?;
        let mut download = Download::new(Pool::new(self, &manifest.family), home)?;
        receive(&mut client, &manifest, own, false, &mut download, progress).context(doing)
    }

    fn find(&self, name: Option<&str>) -> Result<Manifest> {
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
