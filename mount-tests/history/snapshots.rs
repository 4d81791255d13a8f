//! A snapshot holds every write before it, and nothing later.

use std::io::Write;

use wardfs::api::SnapshotInfo;

use crate::harness::{Mapping, Sandbox, Tree, VARIED, read_from};

#[test]
fn a_snapshot_holds_writes_through_an_open_handle() {
    let ward = Sandbox::mounted("touch a");
    let mut file = ward.open("a");
    file.write_all(b"before\n").unwrap();
    ward.snapshot("between");
    file.write_all(b"after\n").unwrap();
    assert_eq!(ward.read(".snapshots/between/a"), "before\n");
    assert_eq!(read_from(&file), "before\nafter\n");
    drop(file);
    ward.remount();
    assert_eq!(ward.run(&["show", "between:a"]), "before\n");
}

#[test]
fn a_snapshot_holds_the_dirty_pages_of_a_shared_mapping() {
    let ward = Sandbox::mounted("truncate -s 1M a");
    let mut mapping = Mapping::of(&ward.open("a"));
    let letters = "abcdefghij";
    for letter in letters.chars() {
        mapping.write(0, &vec![letter as u8; 1 << 20]);
        ward.snapshot(&letter.to_string());
    }
    mapping.write(0, b"later");
    drop(mapping);
    for letter in letters.chars() {
        let kept = ward.run(&["show", &format!("{letter}:a")]);
        assert!(kept == letter.to_string().repeat(1 << 20), "snapshot {letter}");
    }
    assert!(ward.read("a").starts_with("laterjjj"));
}

#[test]
fn a_snapshot_under_a_busy_writer_is_one_moment() {
    let ward = Sandbox::mounted("");
    let mut writer = ward.spawn(
        "exec 3> first 4> second; echo started
        for ((n = 1; ; n++)); do echo $n >&3; echo $n >&4; done",
    );
    writer.line();
    let ids = [(); 10].map(|()| ward.snapshot("busy"));
    drop(writer);
    for id in ids {
        let [first, second] =
            ["first", "second"].map(|f| ward.read(format!(".snapshots/{id}/{f}")));
        let ahead = first.strip_prefix(&second).expect("the second file is ahead");
        assert!(ahead.lines().count() <= 1, "{id} has {ahead:?} in the first file alone");
    }
}

#[test]
fn a_snapshot_holds_ignored_files_and_nested_repositories_and_stays_frozen() {
    let ward = Sandbox::mounted(VARIED);
    ward.sh("git init -q; echo build > .gitignore; mkdir build; echo out > build/out
        git init -q nested; git -C nested commit -q --allow-empty -m first");
    let before = Tree::of(&ward.mnt);
    ward.snapshot("before");
    ward.sh("echo more >> a.txt; chmod 600 large; setfattr -x user.kind src; mv src lib
        rm -rf build nested; wardfs gc");
    Tree::of(ward.path(".snapshots/before")).assert_eq(&before);
    ward.remount();
    Tree::of(ward.path(".snapshots/before")).assert_eq(&before);
}

#[test]
fn snapshots_are_listed_oldest_first_with_their_pins() {
    let ward = Sandbox::mounted("");
    let plain = ward.run(&["snapshot"]);
    let pinned: SnapshotInfo = ward.json(&["snapshot", "kept", "--pin"]);
    assert_eq!(pinned.id, format!("s{}", pinned.seq));
    let listed = || {
        let mut all = ward.json_lines::<SnapshotInfo>(&["snapshots"]);
        all.retain(|snapshot| snapshot.cause == "manual");
        Vec::from_iter(all.into_iter().map(|s| (s.id, s.label, s.pinned)))
    };
    let expected = [(plain.trim().into(), None, false), (pinned.id, Some("kept".into()), true)];
    assert_eq!(listed(), expected);
    ward.run(&["unpin", "kept"]);
    ward.remount();
    assert!(!listed()[1].2);
}

#[test]
fn an_interval_takes_a_snapshot_after_so_many_changes() {
    let ward = Sandbox::configured("lifecycle: {snapshot_interval: 3}", "");
    ward.sh("for n in {1..7}; do mkdir $n; ls; done");
    let mut taken = ward.json_lines::<SnapshotInfo>(&["snapshots"]);
    taken.retain(|snapshot| snapshot.cause == "interval");
    let held = taken.iter().map(|snapshot| ward.sh(&format!("ls -m .snapshots/{}", snapshot.id)));
    assert_eq!(Vec::from_iter(held), ["1, 2, 3\n", "1, 2, 3, 4, 5, 6\n"]);
}

#[test]
fn an_interval_snapshot_never_holds_a_file_between_emptying_and_writing() {
    let ward = Sandbox::configured("lifecycle: {snapshot_interval: 1}", "");
    ward.sh("for n in 1 2 3; do echo $n > a; done");
    assert_eq!(
        ward.sh(
            "for id in $(ls .snapshots | grep ^s | sort -V); do echo [$(< .snapshots/$id/a)]; done"
        ),
        "[1]\n[2]\n[3]\n"
    );
}
