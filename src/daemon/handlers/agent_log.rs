//! `log` for an agent, which cannot reach the record's database and may not see all of it.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{AgentLog, LogEnd};
use crate::audit::{Event, Linked, Origin, Outcome, Stored, kind};
use crate::contract::HiddenKeys;
use crate::daemon::refusals::may_betray;
use crate::error::{Error, Reason, Result};
use crate::inspect::Sink;
use crate::path::RawPath;
use crate::story::Selection;
use crate::view::View;

impl Serve for AgentLog {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine(&mut self.target)
    }

    fn serve(mut self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<LogEnd> {
        let not_an_agent = || Error::new(Reason::BadUsage, "the owner reads the record itself");
        let grant = client.grant().ok_or_else(not_an_agent)?;
        let (Grant { workspace, agent, .. }, view) = (&*grant, grant.view()?);
        workspace.settle()?;
        let store = &daemon.workspaces.store;
        store.checkpoint()?;
        let reader = store.read_record(&workspace.identity.id)?;

        let keys = HiddenKeys::among(&workspace.config().contract.item_paths(), &view);
        let last = self.query.last.take();
        let place = daemon.place(workspace, &self.target);
        let mut selection = Selection::new(&reader, &self.query, &place)?;
        last.inspect(|&last| selection.keep_last(last, |it| is_shown(&it.linked, agent, &view)));
        selection.for_each(|stored| {
            stored.and_then(|Stored { linked, .. }| match is_shown(&linked, agent, &view) {
                true => client.item(&censored(linked, agent, &view, &keys)),
                false => Ok(()),
            })
        })?;
        Ok(LogEnd { seq: *selection.seqs.end() })
    }
}

/// Its own events, and what others did to files, as far as they are about what it can see.
fn is_shown(Linked { event, origin, .. }: &Linked, agent: &str, view: &View) -> bool {
    let is_visible = |path: &RawPath| view.shows(path);
    let (payload, name) = (&event.payload, &&*event.kind);
    let hides_nothing =
        || payload.paths().all(is_visible) && payload.listed().all(|it| is_visible(&it));
    if origin.actor.agent == agent {
        // It has named these paths itself.
        return event.outcome == Outcome::Denied || !kind::ALL.contains(name) || hides_nothing();
    }
    let is_about_files = kind::CHANGES.contains(name) || [kind::OPEN, kind::LIST].contains(name);
    is_about_files && event.outcome == Outcome::Ok && hides_nothing()
}

/// Another's command line, a content id under a second name, a rule or a contract's item could tell
/// of a hidden file.
fn censored(
    Linked { mut event, origin, .. }: Linked,
    agent: &str,
    view: &View,
    keys: &HiddenKeys,
) -> (Event, Origin) {
    if kind::ALL.contains(&&*event.kind) {
        keys.censor_payload(&mut event.payload);
    }
    let mut origin = Arc::unwrap_or_clone(origin);
    if origin.actor.agent != agent {
        (origin.actor.command, event.payload.content) = (None, None);
    }
    if event.outcome == Outcome::Denied && may_betray(&event.payload, view) {
        event.payload.more.retain(|(key, _)| !["rule", "reason"].contains(&&**key));
    }
    (event, origin)
}
