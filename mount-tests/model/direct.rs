//! Drives a session with no mount, as a kernel that caches nothing would.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::errno::Errno;
use tempfile::TempDir;
use wardfs::audit::{Encoder, Filter, Order, Reader};
use wardfs::config::WorkspaceConfig;
use wardfs::home::Home;
use wardfs::reference::snapshot_id;
use wardfs::workspace::session::{Caller, Session};
use wardfs::workspace::{RollbackOptions, Workspaces};

use super::driver::Driver;
use super::requests::Requests;
use super::rules::Rules;
use super::step::{Step, Target};
use super::tree::Seen;
use crate::harness::Event;

pub struct Direct {
    /// None only in the middle of a restart.
    running: Option<(Requests, Arc<Workspaces>)>,
    home: Home,
    _dir: TempDir,
}

impl Direct {
    fn attach(&mut self, workspaces: Arc<Workspaces>) {
        let workspace = workspaces.get(workspaces.list().unwrap()[0].tree).unwrap();
        let session = Session::new(
            workspaces.clone(),
            workspace,
            Default::default(),
            crossbeam::channel::unbounded().0,
        )
        .unwrap();
        let (uid, gid) = super::own_ids();
        let caller = Caller { uid, gid, origin: Arc::default() };
        let requests = Requests { session, caller, files: BTreeMap::new(), lookups: Vec::new() };
        self.running = Some((requests, workspaces));
    }

    fn requests(&mut self) -> &mut Requests {
        &mut self.running.as_mut().unwrap().0
    }

    pub fn workspaces(&self) -> &Workspaces {
        &self.running.as_ref().unwrap().1
    }
}

impl Driver for Direct {
    const HAS_KERNEL: bool = false;

    fn start(view: &Rules, fill: impl FnOnce(PathBuf)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [root, store] = ["root", "store"].map(|name| dir.path().join(name));
        [&root, &store].iter().for_each(|dir| DirBuilder::new().mode(0o700).create(dir).unwrap());
        fill(root.clone());
        let config = WorkspaceConfig {
            name: "demo".into(),
            root: Some(root.as_path().into()),
            view: serde_json::from_value(serde_json::json!(view)).unwrap(),
            ..WorkspaceConfig::default()
        };
        let mut direct = Self { running: None, home: Home::new(store), _dir: dir };
        let workspaces = Workspaces::open(&direct.home).unwrap();
        workspaces.create(&config, &Arc::default(), &mut |_| Ok(())).unwrap();
        direct.attach(workspaces);
        direct
    }

    fn perform(&mut self, step: &Step) -> Result<Vec<u8>, Errno> {
        self.requests().call(|requests| requests.perform(step))
    }

    fn number(&mut self, target: &Target) -> u64 {
        self.requests().call(|requests| requests.find(target)).unwrap().0
    }

    fn look(&mut self, target: &Target) -> Result<Seen, Errno> {
        self.requests().call(|requests| requests.look(target))
    }

    fn list(&mut self, dir: &str) -> Vec<String> {
        self.requests().call(|requests| requests.list(dir)).unwrap()
    }

    fn snapshot(&mut self) -> String {
        let workspace = &self.requests().session.workspace;
        snapshot_id(workspace.snapshot(None, false, &Arc::default()).unwrap().seq)
    }

    fn head(&mut self) -> u64 {
        self.requests().session.workspace.head()
    }

    fn rollback(&mut self, to: &str, paths: &[String], touch: bool) -> Result<String, String> {
        let paths = paths.iter().map(|path| path.as_str().into()).collect();
        let options = RollbackOptions { paths, touch, ..RollbackOptions::default() };
        let report = self.requests().session.workspace.rollback(to, &options, &Arc::default());
        report.map(|report| report.undo.unwrap()).map_err(|error| error.to_string())
    }

    fn checkpoint(&mut self) {
        self.workspaces().store.checkpoint().unwrap();
    }

    fn gc(&mut self) {
        self.workspaces().collect(false).unwrap();
    }

    fn restart(&mut self, crashes: bool) {
        match crashes {
            true => self.workspaces().store.stop(),
            false => self.workspaces().close().unwrap(),
        }
        self.running = None;
        self.attach(Workspaces::open(&self.home).unwrap());
    }

    fn finish(&mut self) -> Vec<Event> {
        let listed = self.workspaces().list().unwrap();
        let report = self.workspaces().check(&listed, true).unwrap();
        ensure!(report.ok, "fsck found {:?}", report.problems);
        let record = Reader::open(&self.home.audit_db(&listed[0].identity.id)).unwrap();
        let verdict = record.verify(None).unwrap();
        ensure!(verdict.ok && verdict.events == self.head(), "verify says {verdict:?}");
        let (filter, encoder) = (Filter::default(), Encoder::new(record.identity()));
        let events = record.scan(&filter, 1..=verdict.events, Order::OldestFirst);
        let printed = events.map(|stored| serde_json::json!(encoder.printed(&stored.unwrap())));
        printed.map(|event| serde_json::from_value(event).unwrap()).collect()
    }
}
