//! An apply is whole or not at all, whatever happens in the middle of it.

use std::fs;

use crate::harness::{Sandbox, Tree, wait_until};

const OLD: &str = "mkdir -p keep gone/deep; for n in $(seq 150); do
    echo old $n > keep/$n; echo old $n > gone/deep/$n; done; echo 1 > to-dir; mkdir to-file";
const NEW: &str = "rm -r gone to-dir to-file; mkdir -p new to-dir; echo 2 > to-file
    for n in $(seq 150); do echo new $n > keep/$n; echo new $n > new/$n; done";

/// Kills the daemon as soon as the root shows a sign of progress.
fn kill_when(ward: &Sandbox, is_under_way: impl Fn() -> bool) {
    let pid = ward.status().daemon_pid;
    let apply = ward.spawn_in(&ward.root, "wardfs apply &> /dev/null || true");
    wait_until("the apply is under way", || (0..2000).any(|_| is_under_way()));
    ward.kill(pid);
    apply.finish();
}

#[test]
fn after_a_kill_the_next_command_leaves_the_root_old_or_new() {
    let signs: [fn(&Sandbox) -> bool; 4] = [
        |ward| ward.root.join("new").exists() || fs::read_dir(&ward.root).unwrap().count() > 4,
        |ward| !ward.root.join("gone/deep/1").exists(),
        |ward| fs::read(ward.root.join("keep/50")).unwrap().starts_with(b"new"),
        |ward| ward.root.join("to-file").is_file(),
    ];
    for sign in signs {
        let ward = Sandbox::mounted(OLD);
        ward.sh(NEW);
        let old = Tree::of(&ward.root).without_times();
        kill_when(&ward, || sign(&ward));
        ward.mount();
        if !ward.run(&["diff"]).is_empty() {
            Tree::of(&ward.root).without_times().assert_eq(&old);
            ward.run(&["apply"]);
        }
        ward.assert_sides_are_equal();
        ward.assert_sound();
    }
}

/// Git's lock holds the apply between staging and its first change.
#[test]
fn what_the_user_does_in_the_middle_of_an_apply_stays() {
    let ward = Sandbox::mounted("git init -q -b main; seq 9 > a; git add .; git commit -qm one");
    ward.sh("sed -i 1s/.*/agent/ a; git commit -qam two");
    ward.user("touch .git/refs/heads/main.lock");
    let apply = ward.spawn_in(&ward.root, "wardfs apply > /dev/null");
    wait_until("it has staged", || crate::harness::names(&ward.root).len() > 2);
    ward.user("sed -i 9s/.*/user/ a; rm .git/refs/heads/main.lock");
    apply.finish();
    assert_eq!(ward.user("ls -A; xargs < a"), ".git\na\nagent 2 3 4 5 6 7 8 user\n");
}

#[test]
fn a_full_disk_under_the_root_changes_nothing() {
    let said = Sandbox::new().isolated(
        r#"mkdir root mnt; mount -t tmpfs -o size=1m small root; export WARDFS_WORKSPACE=demo
        echo old | tee root/a root/z > /dev/null
        { wardfs create demo --from root; wardfs mount mnt; } > /dev/null
        echo new > mnt/a; head -c 2M /dev/urandom > mnt/large; rm mnt/z
        wardfs --json apply > error || echo $?
        grep -o '"reason_code":"[a-z_]*"' error; ls -A root; cat root/a
        mount -o remount,size=4m root; wardfs apply > /dev/null; diff -r root mnt"#,
    );
    assert_eq!(said, "3\n\"reason_code\":\"no_space\"\na\nz\nold\n");
}

#[test]
fn a_failure_halfway_puts_the_root_back() {
    let said = Sandbox::new().isolated(
        r#"mkdir -p root/gone mnt; export WARDFS_WORKSPACE=demo
        echo old | tee root/a root/gone/x root/z > /dev/null
        { wardfs create demo --from root; wardfs mount mnt; } > /dev/null
        echo new | tee mnt/a mnt/b mnt/z > /dev/null; rm -r mnt/gone
        chattr +i root/z; fails wardfs apply 2> error; chattr -i root/z
        grep -c 'nothing was applied: cannot write .*/z' error; grep -r . root | sort"#,
    );
    assert_eq!(said, "1\nroot/a:old\nroot/gone/x:old\nroot/z:old\n");
}
