//! Days of work on a clock that the tests move.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tempfile::TempDir;

use super::policy::{DAY, HOUR};
use crate::api::Ending;
use crate::attribution::Lane;
use crate::audit::Actor;
use crate::config::{Lifecycle, WorkspaceConfig};
use crate::store::catalog::{self, Phase};
use crate::store::{TreeId, agenda};
use crate::workspace::fixtures::{open_demo, session, superuser};
use crate::workspace::session::{Caller, NodeId, Session, WriteRequest};
use crate::workspace::{Workspace, Workspaces};

const MINUTE: i64 = HOUR / 60;
const FILES: u64 = 2;
const FILE_SIZE: usize = 4096;

struct Fixture {
    session: Session,
    workspace: Arc<Workspace>,
    workspaces: Arc<Workspaces>,
    caller: Caller,
    rng: fastrand::Rng,
    _dir: TempDir,
}

impl Fixture {
    fn new(lifecycle: Lifecycle) -> Self {
        // Thousands of checkpoints need not wait for a disk.
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let config = WorkspaceConfig { lifecycle, ..Default::default() };
        let (workspaces, workspace) = open_demo(dir.path(), config);
        let ((session, _), caller) = (session(&workspaces, &workspace), superuser());
        Self { session, workspace, workspaces, caller, rng: fastrand::Rng::with_seed(1), _dir: dir }
    }

    /// Lets time pass, and then does what the daemon does every few seconds.
    fn wait(&self, micros: i64) {
        self.workspaces.store.checkpoint().unwrap();
        self.workspaces.store.clock_lead.fetch_add(micros, Ordering::Relaxed);
        self.workspaces.tidy().unwrap();
    }

    /// Replaces every file with a new one, as a compiler does.
    fn build(&mut self) {
        let Self { session, caller, rng, .. } = self;
        for name in (0..FILES).map(|number| format!("{number}.o")) {
            drop(session.unlink(caller, NodeId::TOP, name.as_bytes()));
            let (attr, opened) = session
                .create(caller, NodeId::TOP, name.as_bytes(), 0o644, libc::O_WRONLY)
                .unwrap();
            let (data, handle) = (&mut [0; FILE_SIZE], opened.handle);
            rng.fill(data);
            let request =
                WriteRequest { handle, offset: 0, data, appends: false, drop_privileges: false };
            session.write(caller, request).unwrap();
            session.release(handle);
            session.forget([(attr.id, 1)]);
        }
    }

    fn task(&mut self, failed: bool) {
        let task = self.workspace.start_task(None, Lane::Agent("a".into()), Actor::default());
        self.build();
        let ending = Ending { failed, ..Ending::default() };
        self.workspace.end_task(task.unwrap().began, &ending, &Actor::default()).unwrap();
    }

    fn rows(&self, table: &str) -> u64 {
        let count = format!("SELECT count(*) FROM {table}");
        self.workspaces
            .store
            .database()
            .read(|db| Ok(db.query_one(&count, [], |r| r.get(0))?))
            .unwrap()
    }

    fn reasons(&self) -> Vec<String> {
        self.workspace.explain_snapshots().unwrap().into_iter().map(|info| info.kept).collect()
    }

    fn assert_sound(&self) {
        let report = self.workspaces.check(&self.workspaces.list().unwrap(), true).unwrap();
        assert!(report.ok, "{report:?}");
    }
}

/// Works round the clock for two days and then daily for a month, with at most `snapshots` left
/// beside the versions of the last hour and a half.
fn levels_off(lifecycle: Lifecycle, work: fn(&mut Fixture), snapshots: u64) {
    const PAUSE: i64 = 5 * MINUTE;
    let mut fixture = Fixture::new(lifecycle);
    let states = snapshots + 90 * MINUTE as u64 / PAUSE as u64 + 1;
    let pauses = std::iter::repeat_n(PAUSE, (2 * DAY / PAUSE) as usize).chain([DAY; 30]);
    for pause in pauses {
        work(&mut fixture);
        fixture.wait(pause);
        assert!(fixture.rows("snapshots") <= snapshots);
        assert!(fixture.rows("chunks") <= FILES * states);
        assert!(fixture.rows("inodes") + fixture.rows("entries") <= 10 * FILES * states);
        assert!(fixture.rows("facts") <= 1200);
        let stored = fixture.workspaces.store.store_space().unwrap().contents;
        assert!(stored <= 2 * FILES * states * FILE_SIZE as u64, "{stored} bytes");
    }
    assert!(fixture.rows("snapshots") <= 14 + 5 && fixture.rows("chunks") <= 20 * FILES);
    assert!(fixture.rows("facts") <= 40);
    fixture.assert_sound();
}

#[test]
fn a_build_directory_that_is_rewritten_all_day_levels_off() {
    levels_off(Lifecycle::default(), Fixture::build, 0);
}

#[test]
fn a_snapshot_after_every_change_levels_off() {
    levels_off(
        Lifecycle { snapshot_interval: Some(1), ..Lifecycle::default() },
        Fixture::build,
        140,
    );
}

#[test]
fn endless_tasks_level_off() {
    levels_off(Lifecycle::default(), |fixture| fixture.task(false), 140);
}

#[test]
fn a_flood_of_snapshots_is_capped_without_upkeep() {
    let mut fixture =
        Fixture::new(Lifecycle { snapshot_interval: Some(1), ..Lifecycle::default() });
    (0..200).for_each(|_| fixture.build());
    assert!((100..=205).contains(&fixture.workspace.snapshots().len()));
}

#[test]
fn a_version_lasts_an_hour_and_an_idle_workspace_is_then_left_alone() {
    let mut fixture = Fixture::new(Lifecycle::default());
    fixture.build();
    let first = format!("@{}", fixture.workspace.head());
    fixture.wait(30 * MINUTE);
    fixture.build();
    fixture.wait(59 * MINUTE);
    assert!(fixture.workspace.at(Some(&first)).is_ok());
    fixture.wait(17 * MINUTE);
    assert!(fixture.workspace.at(Some(&first)).is_err());
    assert_eq!(fixture.rows("chunks"), FILES);
    let due = fixture.workspaces.store.database().read(|db| agenda::due(db, i64::MAX));
    assert_eq!(due.unwrap(), []);
}

#[test]
fn a_failed_task_lasts_45_days_and_a_file_open_in_a_snapshot_holds_it() {
    let mut fixture = Fixture::new(Lifecycle { keep_last: Some(0), ..Lifecycle::default() });
    fixture.task(true);
    fixture.task(false);
    let Fixture { session, caller, workspace, .. } = &fixture;
    let last = format!("s{}", workspace.snapshots()[2].seq);
    let find = |dir, name: &str| session.lookup(dir, name.as_bytes(), || caller.clone());
    let file = [".snapshots", &last, "0.o"]
        .iter()
        .fold(NodeId::TOP, |dir, name| find(dir, name).unwrap().unwrap().id);
    let opened = session.open(caller, file, libc::O_RDONLY, false).unwrap();
    let bytes = session.read(file, 0, FILE_SIZE, || caller.clone()).unwrap();
    fixture.build();

    fixture.wait(44 * DAY);
    assert_eq!(fixture.reasons(), ["begins a failed task", "ends a failed task", "in use"]);
    assert_eq!(fixture.session.read(file, 0, FILE_SIZE, || fixture.caller.clone()).unwrap(), bytes);
    fixture.session.release(opened.handle);
    fixture.wait(2 * DAY);
    assert_eq!((fixture.rows("snapshots"), fixture.rows("chunks")), (0, FILES));
    assert_eq!(fixture.rows("facts WHERE kind IN ('task', 'step')"), 0);
    fixture.assert_sound();
}

#[test]
fn an_archive_keeps_its_snapshots_until_retention_days_have_passed() {
    let rules = Lifecycle { retention_days: Some(90), keep_last: Some(0), ..Lifecycle::default() };
    let mut fixture = Fixture::new(rules);
    fixture.build();
    let origin = fixture.caller.origin.clone();
    fixture.workspace.snapshot(None, false, &origin).unwrap();
    fixture.workspaces.archive(&fixture.workspace, &origin).unwrap();
    fixture.wait(89 * DAY);
    fixture.workspaces.collect(false).unwrap();
    assert_eq!(fixture.reasons(), ["taken on request"]);
    fixture.wait(DAY);
    let destroyed =
        fixture.workspaces.store.database().read(|db| catalog::count(db, Phase::Destroyed));
    assert_eq!((destroyed.unwrap(), fixture.rows("chunks")), (1, 0));
}

#[test]
fn a_change_after_the_check_for_unapplied_work_stops_a_destroy() {
    let mut fixture = Fixture::new(Lifecycle::default());
    let destroy = |fixture: &Fixture, seq| {
        let why = crate::workspace::Grounds::AllAppliedAt(seq);
        fixture.workspaces.destroy(TreeId(1), why, false, &fixture.caller.origin)
    };
    let checked = fixture.workspace.head();
    fixture.build();
    assert!(destroy(&fixture, checked).unwrap_err().cause().contains("changed while"));
    destroy(&fixture, fixture.workspace.head()).unwrap();
}
