//! Where contents are not: anywhere after `destroy`, or on disk for a workspace in memory.

use std::fs;
use std::path::{Path, PathBuf};

use wardfs::api::{Phase, Retired, WorkspaceStatus};

use super::states;
use crate::harness::{Sandbox, Tree, noise};

const MARKER: &str = "Zq7-marker-Xk2";
const NOWHERE: [PathBuf; 0] = [];

/// The files beneath `dir` that hold the marker.
fn marked(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let has_marker = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(MARKER);
        if path.is_dir() {
            found.extend(marked(&path));
        } else if path.is_file() && fs::read(&path).is_ok_and(has_marker) {
            found.push(path);
        }
    }
    found
}

/// Writes the marker in each way that stores bytes differently, and between a neighbour's files.
/// It is in no command line, which the record would keep.
fn leave_markers(ward: &Sandbox, neighbour: &Path) {
    fs::write(ward.dir.join("marker"), MARKER).unwrap();
    let large = [noise(1, 150_000), MARKER.into(), noise(2, 150_000), MARKER.into()].concat();
    fs::write(ward.dir.join("large"), large).unwrap();
    ward.sh(&format!(
        r#"for n in 1 2 3; do
            cat ../marker >> log; echo $n >> {0}/log
            {{ cat ../marker; echo $n; }} > small$n; echo $n > {0}/small$n
            {{ head -c $n /dev/urandom; cat ../large; }} | dd of=large$n bs=1M iflag=fullblock
            head -c 70000 /dev/urandom | dd of={0}/large$n bs=1M iflag=fullblock
            wardfs snapshot
        done
        exec 3<> passing; cat ../large >&3; wardfs status; : > passing; exec 3>&-
        rm small1 large1"#,
        neighbour.display()
    ));
}

fn neighbour(ward: &Sandbox) -> PathBuf {
    ward.run(&["create", "other", "--from", ward.mkdir("other-root").to_str().unwrap()]);
    ward.mount_at("other", &["-w", "other"])
}

#[test]
fn after_destroy_a_marker_is_in_no_file_and_the_record_still_verifies() {
    let ward = Sandbox::mounted("");
    let other = neighbour(&ward);
    leave_markers(&ward, &other);
    for round in 0..300 {
        let name = ward.path(format!("attributes{round}"));
        fs::write(&name, "").unwrap();
        xattr::set(&name, "user.note", MARKER.repeat(1 + round % 7 * 60).as_bytes()).unwrap();
        fs::write(other.join(format!("f{round}")), "").unwrap();
        if round % 30 == 0 {
            ward.status();
        }
    }
    let (status, others) = (ward.status(), Tree::of(&other));
    let (id, events) = (status.summary.id.as_str(), ward.events(&[]));
    assert_ne!(marked(&ward.store), NOWHERE);

    assert!(ward.try_run(&["destroy"]).stderr.contains("is mounted"));
    ward.unmount();
    assert!(ward.try_run(&["--json", "destroy"]).exits(3).contains("unapplied"));
    ward.run(&["destroy", "--force"]);
    assert_eq!(marked(&ward.store), NOWHERE);

    let check = |name: &str| {
        let now = ward.events(&["-w", name]);
        assert!(now.starts_with(&events) && now.iter().any(|event| event.kind == "destroy"));
        ward.run(&["verify", "-w", name]);
    };
    check("demo");
    assert_eq!(ward.json::<WorkspaceStatus>(&["status", "-w", id]).summary.state, Phase::Destroyed);
    assert!(ward.try_run(&["-w", "demo", "snapshot"]).stderr.contains("was destroyed"));
    assert_eq!(states(&ward, &[]), [("other".into(), Phase::Active)]);
    assert_eq!(states(&ward, &["--all"])[0], ("demo".into(), Phase::Destroyed));
    ward.sh_in(&ward.dir, "wardfs unmount other; wardfs stop");
    check("demo");
    ward.create("");
    assert_eq!(ward.events(&["-w", "demo"]).len(), 1);
    check(id);

    ward.run(&["destroy", "-w", id, "--purge"]);
    ward.try_run(&["log", "-w", id]).exits(2);
    ward.sh_in(&ward.store, &format!("fails grep -r attributes1 .; fails ls records/{id}*"));
    ward.sh_in(&ward.dir, "wardfs -w other mount other");
    Tree::of(&other).assert_eq(&others);
    ward.assert_sound();
}

#[test]
fn what_another_workspace_or_a_fork_uses_goes_with_the_last_of_them() {
    let ward = Sandbox::mounted("echo imported > old");
    let other = neighbour(&ward);
    fs::write(ward.path("shared"), MARKER).unwrap();
    fs::write(other.join("same"), MARKER).unwrap();
    ward.sh_in(&ward.root, "wardfs fork child; wardfs -w child fork grandchild");
    fs::write(ward.path("later"), noise(1, 1 << 20)).unwrap();

    let destroy = |name| ward.json::<Retired>(&["destroy", "--force", "--purge", "-w", name]);
    let parent = destroy("demo");
    assert!(parent.forks == 1 && parent.freed_bytes >= 1 << 20, "{parent:?}");
    assert_eq!(ward.mounts().len(), 1);
    ward.sh("touch writable");
    destroy("child");
    destroy("other");
    ward.run(&["stop"]);
    assert_eq!(ward.run(&["-w", "grandchild", "show", "@1:shared"]), MARKER);
    assert_eq!(ward.run(&["-w", "grandchild", "show", "base:old"]), "imported\n");
    assert_eq!(ward.run(&["-w", "grandchild", "diff", "--name-status"]), "A\tshared\n");
    ward.run(&["fsck", "--full"]);

    destroy("grandchild");
    assert_eq!(marked(&ward.store), NOWHERE);
    let rows = "SELECT (SELECT count(*) FROM workspaces) + (SELECT count(*) FROM inodes)
        + (SELECT count(*) FROM entries) + (SELECT count(*) FROM chunks)";
    let db = rusqlite::Connection::open(ward.store.join("store.db")).unwrap();
    assert_eq!(db.query_one(rows, [], |row| row.get(0)), Ok(0));
}

/// A mounted workspace in memory, and its directory on tmpfs.
fn in_memory() -> (Sandbox, PathBuf) {
    let seed = format!("printf %s {MARKER} > imported; exit");
    let ward = Sandbox::configured("physical: {type: memory}", &seed);
    let name = ward.sh_in(&ward.store, "stat -c /dev/shm/wardfs-%u-%d-%i .");
    (ward, name.trim().into())
}

#[test]
fn a_memory_workspaces_contents_never_reach_the_disk_and_outlive_the_daemon() {
    let (ward, memory) = in_memory();
    let other = neighbour(&ward);
    leave_markers(&ward, &other);
    let mut unsealed = fs::File::create(ward.path("unsealed")).unwrap();
    let daemon = ward.status().daemon_pid;
    std::io::Write::write_all(&mut unsealed, MARKER.as_bytes()).unwrap();
    let before = Tree::of(&ward.mnt);
    ward.kill(daemon);
    drop(unsealed);
    assert_eq!(marked(&ward.store), NOWHERE);
    ward.mount();
    Tree::of(&ward.mnt).assert_eq(&before);
    ward.sh("wardfs fork child; wardfs gc");
    let child = ward.mount_at("child", &["-w", "child"]);
    fs::write(child.join("own"), format!("{MARKER} of the fork")).unwrap();
    ward.assert_sound();
    assert!(marked(&ward.store).is_empty() && !marked(&memory).is_empty());

    ward.sh_in(&ward.dir, "for name in child demo; do wardfs -w $name destroy --force; done");
    assert!(!memory.exists());
    ward.run(&["fsck", "--full"]);
}

#[test]
fn a_reboot_destroys_a_memory_workspace_and_harms_no_other() {
    let (ward, memory) = in_memory();
    let other = neighbour(&ward);
    leave_markers(&ward, &other);
    let (daemon, events) = (ward.status().daemon_pid, ward.events(&[]));
    // The second shares its bytes with a file in memory, and follows a lost write in the journal.
    fs::write(ward.path("last"), "only in memory").unwrap();
    fs::write(other.join("same"), MARKER).unwrap();
    ward.kill(daemon);
    fs::remove_dir_all(&memory).unwrap();

    let expected = [("demo".into(), Phase::Destroyed), ("other".into(), Phase::Active)];
    assert_eq!(states(&ward, &["--all"]), expected);
    assert!(ward.events(&["-w", "demo"]).starts_with(&events));
    assert_eq!(ward.events(&["-w", "demo", "--type", "destroy"])[0].text("reason"), "memory_lost");
    ward.sh_in(&ward.dir, "wardfs -w demo verify; wardfs -w other mount other; wardfs fsck --full");
    assert_eq!(fs::read_to_string(other.join("same")).unwrap(), MARKER);
}
