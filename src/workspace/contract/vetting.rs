//! Refuses a sync that would break an item which holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::counts::{adjusted, count_afresh, count_from};
use crate::api::{Merged, Verdict};
use crate::audit::{Origin, kind};
use crate::config::WorkspaceConfig;
use crate::config::contract::Item;
use crate::contract::{self, Checker, StoredFiles};
use crate::error::Result;
use crate::merge::{Edit, Overlay, Stored};
use crate::path::RawPath;
use crate::store::Frozen;
use crate::workspace::state::Commit;
use crate::workspace::{MergeOptions, Workspace};

impl Workspace {
    /// Like [`sync`](Self::sync), held to the contract of `config`.
    pub fn sync_unless_red(
        self: &Arc<Self>,
        config: &WorkspaceConfig,
        options: MergeOptions,
        origin: &Arc<Origin>,
    ) -> Result<Merged> {
        let view = self.shared_view();
        let is_at_stake = |item: &&Item| !item.is_optional && item.need.is_in_workspace();
        let mut items = Vec::from_iter(config.contract.items.iter().filter(is_at_stake));
        if items.is_empty() {
            return self.sync(config, options, &mut |_, _| Ok(()), origin);
        }
        // The judging may come under the workspace's lock, so all that takes it comes first.
        let (present, now) = (self.inspect(&items, &view, None)?, self.at(None)?);
        items.retain(|item| present.violated().all(|result| result.item != item.key));
        let ledger = self.state.lock().ledger.clone();
        let mut counts = BTreeMap::new();
        for dir in ledger
            .counts
            .keys()
            .filter(|dir| present.results.iter().any(|it| it.paths.contains(dir)))
        {
            counts.insert(dir, self.count(now.tree(), dir)?);
        }

        let mut refused: Option<Verdict> = None;
        let mut vet = |tree: Frozen, edits: &[Edit]| {
            let mut source = Overlay::new(Stored::new(tree));
            edits.iter().for_each(|edit| source.set(&edit.path, edit.new.clone()));
            let mut count = |dir: &RawPath| {
                let known = counts.get(dir).map(|files| count_from(now.tree(), *files, tree, dir));
                let sides =
                    edits.iter().map(|edit| (&edit.path, edit.old.as_ref(), edit.new.as_ref()));
                Ok(adjusted(known.unwrap_or_else(|| count_afresh(tree, dir))?, dir, sides))
            };
            let files =
                &mut StoredFiles { source: &mut source, chunks: self.chunks(), count: &mut count };
            let (host, root) = (self.host()?, config.root.as_ref());
            let mut checker =
                Checker { files, host, root, view: &view, warm: &ledger.warm, surroundings: None };
            let mut verdict = contract::verdict(config, &checker.check_all(&items)?);
            if verdict.is_green() {
                return Ok(());
            }
            verdict
                .violations
                .iter_mut()
                .for_each(|finding| finding.fix = "mend it in the root".into());
            let cause = format!("syncing would turn {} red, so nothing was synced", config.name);
            let hint = "mend the root; if its change is meant, change the contract too";
            Err(refused.insert(verdict).refusal(cause).hint(hint))
        };
        let synced = self.sync(config, options, &mut vet, origin);
        if let Some(verdict) = refused.filter(|_| !options.dry_run) {
            self.state.lock().commit_ledger(Commit::new(
                kind::CHECK,
                verdict.payload("sync"),
                origin,
            ))?;
        }
        synced
    }
}
