//! Sending a workspace to a client, and taking one from it.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Descent, Emit, Emitted, Lineage, Receive, Received};
use crate::error::Result;
use crate::inspect::Sink;
use crate::store::Digest;
use crate::transfer::{Blob, MAX_BLOB, Manifest, Need, Supply, Take};
use crate::workspace::{Outlet, Sending};

impl Outlet for Client<'_> {
    fn blob(&mut self, blob: &Blob) -> Result<()> {
        Sink::<()>::bytes(self, blob.as_bytes())
    }

    fn expect(&mut self, blobs: u64) -> Result<()> {
        self.item(&blobs)
    }
}

impl Supply for Client<'_> {
    fn fetch(&mut self, digests: &[Digest], need: Need, take: Take) -> Result<()> {
        Sink::<()>::bytes(self, &Vec::from_iter(digests.iter().flat_map(|digest| digest.0)))?;
        self.ask(&need, MAX_BLOB, |bytes| take(Blob::parse(bytes)?))
    }
}

impl Serve for Lineage {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Descent> {
        let listed = daemon.find(&self.target)?;
        let family = daemon.workspaces.family(&listed)?;
        let shared = daemon.workspaces.shared_heads(&listed)?;
        Ok(Descent { name: listed.identity.name, id: listed.identity.id, family, shared })
    }
}

impl Serve for Emit {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Emitted> {
        let parse = |hex: &Option<String>| hex.as_deref().map(Manifest::from_hex).transpose();
        let (previous, earlier) = (parse(&self.previous)?, parse(&self.earlier)?);
        let (previous, earlier) = (previous.as_ref(), earlier.as_ref());
        let Emit { with_secrets, record_only, .. } = self;
        let sending = Sending { previous, earlier, with_secrets, record_only };
        daemon.workspaces.send(&daemon.find(&self.target)?, sending, client)
    }
}

impl Serve for Receive {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Received> {
        let (manifest, origin) = (Manifest::from_hex(&self.manifest)?, client.origin()?);
        daemon.workspaces.take_in(&manifest, self.own, self.asks_for_all, client, &origin)
    }
}
