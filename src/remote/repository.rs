//! A remote: its marker, and pushing and pulling. No object is ever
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
use crate::transfer::{FORMAT, Manifest, check_format, unsound};

const MARKER: &str = "wardfs.json";
/// What `age` may add to an object, and more.
const OVERHEAD: usize = 1 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
struct Marker {
    format: u32,
    /// Tells keys apart, and nothing about them.
    key: Option<String>,
}

pub struct Remote {
    pub(super) storage: Storage,
    pub(super) key: Option<Key>,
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
            let number = number.unwrap_or(0);
            let other = previous.as_ref().filter(|it| !known.shared.contains(&it.head));
            let earlier = other.and_then(|_| self.earlier(&directory, number, &known.shared));
            let call = Emit {
                target: Target { workspace: Some(known.id.clone()), cwd: None },
                previous: previous.as_ref().map(Manifest::to_hex).transpose()?,
                earlier: earlier.as_ref().map(Manifest::to_hex).transpose()?,
                with_secrets: with_secrets || self.key.is_some(),
                record_only: false,
            };
            let pool = Pool::new(self, previous.as_ref().map_or(&known.family, |it| &it.family));
            let (outcome, manifest) =
                match (pool.upload(|take| emit(client, call, progress, take))?, previous) {
                    (Emitted::Manifest(manifest), _) => {
                        let manifest = Manifest::from_hex(&manifest)?;
                        self.move_head(&directory, number + 1, &manifest)?;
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
}
