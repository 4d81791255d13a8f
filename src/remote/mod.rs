//! Bundles and remotes. All of it runs in the client: the daemon sees no key, network or file name.

mod bundle;
mod heads;
mod key;
mod network;
mod packs;
mod repository;
mod shelf;
mod storage;

use std::io::Write;

use serde::{Deserialize, Serialize};

pub use self::bundle::{Bundling, bundle, unbundle};
pub use self::key::{Key, parse_recipient};
pub use self::network::{first_cause, install_tls};
pub use self::repository::Remote;
use crate::api::wire::{self, Tag};
use crate::api::{Emit, Emitted, Receive, Received};
use crate::client::{Client, Part};
use crate::config::WorkspaceConfig;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Digest, Seq};
use crate::transfer::{Blob, Manifest, Need, Supply};

/// Is told how many chunks are done, and of how many.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub name: String,
    pub id: String,
    pub outcome: Departed,
    pub head_seq: Seq,
    pub snapshots: u64,
    /// What was written or uploaded.
    pub bytes: u64,
    pub encrypted: bool,
    pub withheld: Vec<RawPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departed {
    Sent,
    UpToDate,
    /// The remote has all of this, and more.
    Behind,
}

impl Sent {
    fn of(manifest: &Manifest, outcome: Departed, bytes: u64, encrypted: bool) -> Self {
        let files = manifest.files.as_ref();
        Self {
            name: manifest.identity.name.clone(),
            id: manifest.identity.id.clone(),
            outcome,
            head_seq: manifest.head.seq,
            snapshots: files.map_or(0, |files| files.snapshots.len() as u64),
            bytes,
            encrypted,
            withheld: files.map_or_else(Vec::new, |files| files.withheld.clone()),
        }
    }
}

/// Has the daemon send a workspace, and passes its blobs on.
fn emit(
    client: &mut Client,
    call: Emit,
    progress: Progress,
    mut take: impl FnMut(Blob) -> Result<()>,
) -> Result<Emitted> {
    let (mut done, mut total) = (0, 0);
    client.stream(call, |part| match part {
        Part::Item(to_come) => {
            (done, total) = (0, to_come);
            Ok(())
        }
        Part::Bytes(bytes) => {
            done += u64::from(total > 0);
            progress(done, total);
            take(Blob::parse(bytes.to_vec())?)
        }
    })
}

/// Has the daemon import a workspace, and gives it the blobs that it asks for.
fn receive(
    client: &mut Client,
    manifest: &Manifest,
    own: Option<WorkspaceConfig>,
    asks_for_all: bool,
    supply: &mut dyn Supply,
    progress: Progress,
) -> Result<Received> {
    let call = Receive { manifest: manifest.to_hex()?, own, asks_for_all };
    let mut digests = Vec::new();
    client.converse(call, |part, socket| match part {
        Part::Bytes(bytes) => {
            digests = bytes.as_chunks().0.iter().copied().map(Digest).collect();
            Ok(())
        }
        Part::Item(need) => {
            let (mut out, mut done) = (std::io::BufWriter::with_capacity(256 << 10, socket), 0);
            supply.fetch(&digests, need, &mut |blob| {
                done += 1;
                if need == Need::Last {
                    progress(done, digests.len() as u64);
                }
                wire::write_frame(&mut out, Tag::Bytes, blob.as_bytes()).map_err(daemon_ended)
            })?;
            wire::write_frame(&mut out, Tag::Bytes, &[])
                .and_then(|()| out.flush())
                .map_err(daemon_ended)
        }
    })
}

fn daemon_ended(_: std::io::Error) -> Error {
    Error::new(Reason::DaemonUnavailable, "the daemon ended before it had all")
        .hint("nothing has changed, so try again")
}
