//! `fsck` over a store's workspaces.

use std::collections::BTreeMap;

use super::{Held, Workspaces};
use crate::api::{FsckReport, Problem};
use crate::error::{Reason, Result};
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::store::catalog::{self, Listed};
use crate::store::{Checker, Frozen, Tree};

impl Workspaces {
    pub fn check(&self, workspaces: &[Listed], full: bool) -> Result<FsckReport> {
        // First, since this waits for mounts, whose requests may be waiting to collect.
        let hold = |listed: &Listed| self.get(listed.tree)?.at(None);
        let presents = Vec::from_iter(workspaces.iter().map(hold));
        let _steady = self.store.pause_collection();
        let mut checker = Checker::new(&self.store, full);
        let about_store = |message| Problem { message, ..Problem::default() };
        let mut problems = Vec::from_iter(checker.database()?.into_iter().map(about_store));
        for (listed, now) in workspaces.iter().zip(presents) {
            let first = problems.len();
            match now
                .and_then(|now| self.check_one(listed, &now, &mut checker, full, &mut problems))
            {
                Err(error) if error.reason() == Reason::Damaged => {
                    problems.push(about_store(error.cause().to_owned()));
                }
                checked => checked?,
            }
            let name = Some(listed.identity.name.clone());
            problems[first..].iter_mut().for_each(|problem| problem.workspace = name.clone());
        }
        let (ok, workspaces) = (problems.is_empty(), workspaces.len() as u64);
        Ok(FsckReport {
            ok,
            full,
            workspaces,
            versions: checker.versions,
            chunks: checker.chunks(),
            problems,
        })
    }

    fn check_one(
        &self,
        listed: &Listed,
        now: &Held,
        checker: &mut Checker,
        full: bool,
        problems: &mut Vec<Problem>,
    ) -> Result<()> {
        let workspace = self.get(listed.tree)?;
        self.store.checkpoint()?;

        let snapshots = Vec::from_iter(workspace.snapshots().into_iter().map(|s| s.seq));
        let mut hit = BTreeMap::<Option<RawPath>, Problem>::new();
        let base = self.store.frozen(listed.tree.base(), now.seq);
        for mut version in checker.contents(&[now.tree(), base])? {
            let has = |tree: Frozen| {
                let found = tree.find(version.ino).ok().flatten();
                found.is_some_and(|inode| inode.content == version.content)
            };
            let states =
                snapshots.iter().map(|&seq| (snapshot_id(seq), Frozen { seq, ..now.tree() }));
            let states = [("base".to_owned(), base)].into_iter().chain(states);
            let names = Vec::from_iter(states.filter(|(_, tree)| has(*tree)).map(|(name, _)| name));
            let is_live = has(now.tree());
            if is_live || !names.is_empty() || version.first.tree.workspace() == listed.tree {
                let path = if is_live {
                    now.tree().path(version.ino)
                } else {
                    version.first.path(version.ino)
                }
                .ok();
                let problem = hit.entry(path.clone()).or_default();
                (problem.message, problem.path) = (version.why, path);
                problem.live |= is_live;
                let new = Vec::from_iter(
                    names.into_iter().filter(|name| !problem.snapshots.contains(name)),
                );
                problem.snapshots.extend(new);
            }
        }
        problems.extend(hit.into_values());

        let facts = checker.facts(listed.tree)?.into_iter();
        problems.extend(facts.map(|message| Problem { message, ..Problem::default() }));

        for (path, message) in checker.structure(now.tree())? {
            problems.push(Problem { message, path: Some(path), live: true, ..Problem::default() });
        }

        let record = self.store.read_record(&listed.identity.id)?;
        if full {
            let saved = self.store.database().read(|db| catalog::by_tree(db, listed.tree))?;
            let verdict = record.verify(saved.map(|saved| saved.tip.head))?;
            let message = verdict.reason.map(|why| format!("the record is broken: {why}"));
            problems.extend(message.map(|message| Problem { message, ..Problem::default() }));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use crossbeam::channel;

    use crate::workspace::Stale;
    use crate::workspace::fixtures::{open_demo, session, superuser};
    use crate::workspace::session::NodeId;

    /// On a full disk, writing out a mapped page makes its request collect.
    #[test]
    fn a_request_can_collect_while_fsck_waits_for_its_mount() {
        let dir = tempfile::tempdir().unwrap();
        let (workspaces, workspace) = open_demo(dir.path(), Default::default());
        let listed = workspaces.list().unwrap();
        let (session, stale) = session(&workspaces, &workspace);
        session.create(&superuser(), NodeId::TOP, b"mapped", 0o644, libc::O_RDWR).unwrap();

        thread::scope(|scope| {
            let fsck = scope.spawn(|| workspaces.check(&listed, false));
            let barrier = stale.iter().find(|stale| matches!(stale, Stale::Barrier(_)));
            let (done, collected) = channel::bounded(1);
            let workspaces = &workspaces;
            scope.spawn(move || done.send(workspaces.collect(false)));
            let collected = collected.recv_timeout(Duration::from_secs(30));
            drop(barrier);
            collected.expect("gc waits for fsck, which waits for the mount").unwrap();
            assert!(fsck.join().unwrap().unwrap().ok);
        });
    }
}
