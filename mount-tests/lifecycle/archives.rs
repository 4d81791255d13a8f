//! An archive is compact and cold, and still browsable.

use std::fs;

use nix::errno::Errno;
use wardfs::api::{Phase, Retired, TaskSummary};

use super::states;
use crate::harness::{Sandbox, Tree, VARIED, assert_errno};

#[test]
fn an_archive_is_small_read_only_and_browsable_until_it_is_revived() {
    let ward = Sandbox::configured("lifecycle: {snapshot_interval: 1}", VARIED);
    ward.sh(
        "wardfs snapshot start; for n in {1..20}; do head -c 200000 /dev/urandom > built; done",
    );
    let (last, before) = (Tree::of(&ward.mnt), ward.status().space.contents.unwrap());
    assert!(before.snapshots >= 3_800_000, "{before:?}");
    ward.try_run(&["archive"]).exits(3);
    ward.unmount();
    assert!(ward.json::<Retired>(&["archive"]).freed_bytes > 2_500_000);
    assert_eq!(states(&ward, &[]), []);
    assert_eq!(states(&ward, &["--all"]), [("demo".into(), Phase::Archived)]);

    ward.run(&["stop"]);
    ward.mount();
    Tree::of(&ward.mnt).assert_eq(&last);
    assert_errno(fs::write(ward.path("new"), ""), Errno::EROFS);
    assert_eq!(ward.run(&["diff", "start", "--name-status"]), "A\tbuilt\n");
    assert!(ward.try_run(&["rollback", "start"]).stderr.contains("revive"));

    ward.run(&["revive"]);
    ward.remount();
    ward.sh("touch new; wardfs rollback start; fails test -e built");
    ward.assert_sound();
}

#[test]
fn retention_days_ends_an_archive_unless_it_has_a_pin() {
    let ward = Sandbox::configured("lifecycle: {retention_days: 0}", "");
    ward.sh("echo work > a; wardfs snapshot kept --pin");
    ward.unmount();
    ward.sh_in(
        &ward.root,
        "wardfs archive; wardfs gc; wardfs show kept:a; wardfs unpin kept; wardfs gc",
    );
    assert_eq!(states(&ward, &["--all"]), [("demo".into(), Phase::Destroyed)]);
    let end = ward.events(&["-w", "demo", "--type", "destroy"]);
    assert_eq!(end[0].text("reason"), "retention_days");
}

#[test]
fn raising_or_removing_retention_days_keeps_the_archives_of_earlier_tasks() {
    let ward = Sandbox::configured("lifecycle: {on_task_end: archive, retention_days: 1}", "");
    let task = || {
        ward.run(&["task", "start"]);
        ward.json::<TaskSummary>(&["task", "end"]).workspace
    };
    let first = task();
    let expires = || ward.json::<Retired>(&["-w", &first, "archive"]).expires;
    let soon = expires().unwrap();
    for (edit, days_more) in [("s/s: 1/s: 3/", Some(2)), ("s/, retention_days: 3//", None)] {
        ward.sh_in(&ward.dir, &format!("sed -i '{edit}' settings.yaml"));
        task();
        assert_eq!(expires().map(|end| end.duration_since(soon).as_hours() / 24), days_more);
    }
}
