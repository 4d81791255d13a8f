//! `sync` brings the user's changes into a workspace that is in use.

use wardfs::api::Merged;

use crate::harness::{Sandbox, VARIED, wait_until};

#[test]
fn everything_arrives_in_a_mount_with_warm_caches() {
    let ward =
        Sandbox::mounted("mkdir src gone; echo old > a.txt; echo 1 > gone/x; echo 2 > empty");
    ward.sh("cat a.txt gone/x; fails ls tool; ls -lR");
    ward.user(&format!("rm -r gone empty; {VARIED}"));
    ward.run(&["sync"]);
    ward.assert_sides_are_equal();
    assert!(ward.merged(&["apply"]).is_empty());
    ward.kill_daemon();
    ward.mount();
    ward.assert_sides_are_equal();
    ward.assert_sound();
}

#[test]
fn a_change_is_found_in_a_root_that_was_known_to_be_clean() {
    let ward = Sandbox::mounted("mkdir -p a/b/c; echo 1 > a/b/c/x; echo 1 > y; touch -d @1000 y");
    for (change, expected) in [
        ("echo 2 > y; touch -d @1000 y", "M y"),
        ("chmod 700 a/b", "M a/b"),
        ("mv a/b ../away", "D a/b/c/x"),
        ("mv ../away a/b", "A a/b/c/x"),
        ("echo 2 > a/b/c/x", "M a/b/c/x"),
    ] {
        // Only a directory whose files have been still for a moment is remembered as clean.
        let since = std::time::Instant::now();
        wait_until("the times are old", || since.elapsed().as_millis() > 30);
        assert!(ward.events_of(|| ward.run(&["sync"])).is_empty());
        ward.user(change);
        assert_eq!(ward.merged(&["sync"]), [expected]);
    }
    ward.assert_sides_are_equal();
}

#[test]
fn a_new_object_is_found_among_those_known_by_name() {
    let ward = Sandbox::mounted("git init -q; seq 600 | split -l 1; git add .; git commit -qm one");
    for round in 1..=2 {
        ward.user(&format!(
            "wardfs sync; wardfs sync; echo new{round} > xaa; git commit -qam {round}; wardfs sync"
        ));
        assert_eq!(ward.sh("git fsck; git show HEAD:xaa"), format!("new{round}\n"));
    }
}

#[test]
fn a_new_secret_arrives_hidden_and_so_does_a_new_link_to_one() {
    let ward = Sandbox::mounted("echo old > .netrc");
    ward.user("echo KEY=1 > .env; echo KEY= > .env.example; ln .netrc notes");
    let merged: Merged = ward.json(&["sync"]);
    assert!(merged.secrets.contains(&".env".into()));
    assert_eq!(
        ward.sh("fails cat .env; fails cat .snapshots/base/{.env,notes}; ls -A"),
        ".env.example\n"
    );
    assert!(ward.merged(&["apply"]).is_empty());
}

#[test]
fn a_secret_that_the_user_renames_stays_hidden() {
    let ward = Sandbox::mounted("echo KEY=1 > .env; touch .netrc");
    ward.user("mv .env backup; touch empty; wardfs sync");
    assert_eq!(ward.sh("fails cat backup; ls -A"), "empty\n");
}

#[test]
fn an_absolute_symlink_into_the_root_stays_in_the_workspace() {
    let ward = Sandbox::mounted("echo 1 > a");
    ward.user("ln -s \"$ROOT/a\" link");
    ward.run(&["sync"]);
    assert_eq!(ward.sh("readlink link"), "a\n");
    assert!(ward.merged(&["apply"]).is_empty());
}

#[test]
fn two_builds_of_an_ignored_directory_neither_conflict_nor_mix() {
    let ward =
        Sandbox::mounted("git init -q; printf 'out/\\nlocal.ini\\n' > .gitignore; mkdir out");
    ward.sh("echo agent > out/lib");
    ward.user("echo user > out/lib; echo user > out/stamp; echo user > source");
    let merged: Merged = ward.json(&["sync"]);
    assert!(merged.changes.len() == 1 && merged.notes[0].starts_with("Left out as"), "{merged:?}");
    assert_eq!(ward.sh("cat out/*"), "agent\n");
    assert_eq!(ward.conflicts(&["apply", "--ignored"]), ["out/lib"]);

    ward.sh("echo agent > local.ini");
    ward.user("echo user > local.ini");
    assert_eq!(ward.conflicts(&["sync"]), ["local.ini"]);
}

#[test]
fn syncs_lose_nothing_of_an_agent_at_work() {
    let ward = Sandbox::mounted("echo 0 > theirs");
    let agent = ward.spawn("for n in $(seq 300); do echo $n >> log; echo $n > file$n; done");
    for round in 1..=15 {
        ward.user(&format!("echo {round} > theirs; wardfs sync; grep -qx {round} \"$MNT/theirs\""));
    }
    agent.finish();
    ward.sh("seq 300 | cmp - log; seq 300 | cmp - <(cat file* | sort -n)");
    ward.run(&["apply"]);
    ward.assert_sides_are_equal();
}

#[test]
fn a_root_that_is_gone_or_was_never_there_is_named() {
    let ward = Sandbox::mounted("echo 1 > a");
    ward.sh("mv \"$ROOT\" \"$ROOT.away\"");
    let refused = ward.try_sh_in(&ward.mnt, "wardfs sync");
    assert!(
        refused.code == Some(3) && refused.stderr.contains("cannot read the root"),
        "{refused}"
    );
    assert_eq!(ward.sh("mv \"$ROOT.away\" \"$ROOT\"; cat a"), "1\n");
    let refused = ward.try_sh_in(&ward.dir, "wardfs create empty; wardfs -w empty apply");
    assert!(refused.code == Some(2) && refused.stderr.contains("has no root"), "{refused}");
}

#[test]
fn exclude_reaches_into_a_repository_only_by_naming_it() {
    let seed = "git init -q; mkdir db; touch db/x; echo 1 > a; git add a; git commit -qm one
        git branch db/old";
    let ward = Sandbox::configured(r#"exclude: [db, "[0-9a-f][0-9a-f]", .git/hooks]"#, seed);
    ward.user("git branch db/new; wardfs sync");
    ward.sh("git fsck; git rev-parse db/old db/new; fails test -e db; fails test -e .git/hooks");
}

#[test]
fn many_objects_that_both_sides_built_get_one_note_and_a_tracked_one_conflicts() {
    let build = |who: &str| format!(r"for n in $(seq 300); do printf '\0{who}' > $n.o; done");
    let ward = Sandbox::mounted("git init -q; echo '*.o' > .gitignore");
    ward.sh(&build("agent"));
    ward.user(&build("user"));
    let Merged { notes, .. } = ward.json(&["sync"]);
    assert!(notes.len() == 1 && notes[0].contains("299"), "{notes:?}");
    ward.user("git add -f 77.o");
    assert_eq!(ward.conflicts(&["sync"]), ["77.o"]);
}

#[test]
fn a_sync_brings_back_what_a_rollback_took_from_base_though_the_root_has_not_changed() {
    let ward = Sandbox::mounted("mkdir same old; echo 0 > same/a; echo 0 > old/a");
    ward.snapshot("first");
    // A directory is remembered as clean only once its files' times have settled.
    let settle = "sleep 0.1; wardfs sync; wardfs sync";
    ward.user(&format!("mkdir -p new/deep; echo 1 | tee old/a new/b new/deep/c; {settle}"));
    ward.snapshot("second");
    ward.run(&["rollback", "first"]);
    ward.run(&["sync"]);
    ward.assert_sides_are_equal();

    // This makes the directories above its path in base too.
    ward.user(&format!("rm -r new; {settle}; wardfs rollback second new/deep/c; wardfs sync"));

    ward.assert_sides_are_equal();
}

#[test]
fn a_secret_is_hidden_once_git_stops_tracking_it() {
    // In the second, the repository is outside the root.
    for top in [".", ".."] {
        let ward = Sandbox::mounted(&format!(
            "git init -q {top}; echo A=1 | tee .env kept.env > gone.env; git add .; git commit -qm a"
        ));
        ward.user("echo B=2 > late.env; git add late.env; git rm -q gone.env; wardfs sync");
        assert_eq!(ward.sh("cat .env late.env"), "A=1\nB=2\n");
        ward.user("git rm -q --cached .env late.env; echo 'workspace: {}' > wardfs.yaml");
        let hidden = |args: &[&str]| ward.json::<Merged>(args).secrets;
        assert_eq!(hidden(&["sync", "--dry-run"]), [".env".into(), "late.env".into()]);
        ward.sh("cat .env; wardfs task start; wardfs task end; fails cat .env; fails cat late.env");
        ward.user("git checkout -q HEAD gone.env");
        assert!(hidden(&["sync"]).is_empty());
        ward.sh("cat kept.env gone.env");
    }
}

#[test]
fn a_secret_that_loses_a_conflict_is_hidden_in_base() {
    let ward = Sandbox::mounted("");
    ward.sh("echo KEY=dummy > .env");
    ward.user("echo KEY=real > .env; wardfs sync --ours");
    ward.sh("fails cat .snapshots/base/.env; fails cat .env");
}
