//! The record.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Place, Record, RecordInfo, Target};
use crate::error::Result;
use crate::home::Home;
use crate::path::RawPath;
use crate::store::catalog::Listed;
use crate::{store, workspace};

/// Where a workspace's record is, in a store that no daemon is using.
pub fn record_at_rest(home: &Home, target: &Target) -> Result<RecordInfo> {
    let listed = workspace::find(&store::open_for_reading(&home.database())?, target, |_| None)?;
    let place = Place { tops: Vec::from_iter(listed.config.root.clone()), cwd: target.cwd.clone() };
    Ok(record_info(home, listed, place))
}

fn record_info(home: &Home, listed: Listed, place: Place) -> RecordInfo {
    let audit_db = RawPath::from(&home.audit_db(&listed.identity.id));
    RecordInfo { identity: listed.identity, audit_db, head: listed.tip.head, place }
}

impl Serve for Record {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<RecordInfo> {
        let (store, workspace) = (&daemon.workspaces.store, daemon.workspace(&self.target)?);
        if self.seal {
            workspace.settle()?;
        }
        store.checkpoint()?;
        let by_id = Target { workspace: Some(workspace.identity.id.clone()), cwd: None };
        let listed = daemon.find(&by_id)?;
        daemon.workspaces.check_record(&listed)?;
        Ok(record_info(store.home(), listed, daemon.place(&workspace, &self.target)))
    }
}
