//! `wardfs browse`: ordinary tools on every workspace's states and record.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::errno::Errno;
use wardfs::api::Browsed;

use crate::harness::{Sandbox, assert_errno, names, noise, wait_until};
use crate::users::with_nobody;

fn browse(ward: &Sandbox) -> PathBuf {
    let dir = ward.mkdir("audit");
    let browsed: Browsed = ward.json(&["browse", "../audit"]);
    assert_eq!(browsed.path.as_path(), dir);
    dir
}

#[test]
fn ls_diff_and_grep_answer_for_an_archived_workspace_and_add_no_event() {
    let ward =
        Sandbox::mounted("echo 'price: 100' > quote.md; echo secret > .env; ln -s quote.md q");
    ward.snapshot("draft");
    ward.sh(r"sed -i s/100/90/ quote.md; echo odd > $'\xff\n'; chmod 0 quote.md");
    let large = noise(1, 300_000);
    fs::write(ward.path("large"), &large).unwrap();
    let [first, second] = [ward.snapshot("sent"), ward.snapshot("sent")];
    ward.unmount();
    ward.run(&["archive"]);
    let (head, audit) = (ward.status().summary.head_seq, browse(&ward));

    let demo = audit.join("demo");
    let parts = ["base", "by-date", "by-label", "current", "info.json", "log.jsonl", "snapshots"];
    assert_eq!(names(&demo), parts);
    assert_eq!(names(demo.join("by-label")), ["draft", "sent"]);
    assert!(fs::read_link(demo.join("by-label/sent")).unwrap().ends_with(second));
    let dated = names(demo.join("by-date")).into_iter().find(|name| name.ends_with(&first));
    assert_eq!(fs::read(demo.join("by-date").join(dated.unwrap()).join("large")).unwrap(), large);
    let said = ward.sh_in(
        &demo,
        r#"diff -r base "$ROOT"; diff -r base by-label/draft; diff -r current by-label/sent
        diff -r by-label/draft current | grep -a '^[<>]' | uniq | head -2 || true
        grep -rl 'price: 100' base current; readlink current/q; cat current/$'\xff\n'
        grep -o '"state":"[a-z]*"' info.json
        wardfs -w demo log --json | cmp - log.jsonl; wardfs verify --file log.jsonl > /dev/null
        test "$(stat -c %s log.jsonl)" = "$(wc -c < <(cat log.jsonl))"; find . > /dev/null"#,
    );
    assert_eq!(
        said,
        "< price: 100\n> price: 90\nbase/quote.md\nquote.md\nodd\n\"state\":\"archived\"\n"
    );
    for missing in ["snapshots/s999", "snapshots/sent", "by-label/base", "by-date/x_s3", "../other"]
    {
        assert_errno(fs::metadata(demo.join(missing)), Errno::ENOENT);
    }
    assert_errno(fs::write(demo.join("current/large"), ""), Errno::EROFS);
    assert_errno(fs::remove_file(demo.join("log.jsonl")), Errno::EROFS);
    assert_eq!(ward.status().summary.head_seq, head);

    ward.run(&["unmount", "../audit"]);
    assert!(names(&audit).is_empty());
}

#[test]
fn it_follows_the_store_and_holds_nothing_back_from_destroy() {
    let ward = Sandbox::mounted("echo one > a");
    let (id, audit) = (ward.status().summary.id, browse(&ward));
    let (current, log) = (audit.join("demo/current/a"), audit.join("demo/log.jsonl"));
    let mut opened = File::open(&current).unwrap();
    ward.sh("echo second > a");
    wait_until("the edit shows", || fs::read(&current).unwrap() == b"second\n");
    assert!(fs::read_to_string(&log).unwrap().contains(r#""type":"write""#));
    let mut old = String::new();
    opened.read_to_string(&mut old).unwrap();
    assert_eq!(old, "one\n");

    ward.run(&["destroy", "--force"]);
    assert_errno(opened.read_at(&mut [0], 0), Errno::ESTALE);
    drop(opened);
    assert_eq!(names(audit.join("demo")), ["info.json", "log.jsonl"]);
    ward.create("");
    let old = format!("demo@{id}");
    assert_eq!(names(&audit), ["demo", &old]);
    let ends = |log: PathBuf| fs::read_to_string(log).unwrap().contains(r#""type":"destroy""#);
    assert_eq!([ends(audit.join(&old).join("log.jsonl")), ends(log)], [true, false]);
    ward.run(&["-w", &id, "destroy", "--purge"]);
    assert_eq!(names(&audit), ["demo"]);
}

#[test]
fn a_long_log_has_its_size_and_is_read_at_any_offset() {
    let ward = Sandbox::new();
    ward.create("");
    ward.sh_in(
        &ward.root,
        r#"seq 21000 | sed 's/.*/{"type":"n","payload":&}/' | wardfs record -q"#,
    );
    let (path, printed) = (browse(&ward).join("demo/log.jsonl"), ward.run(&["log", "--json"]));
    assert_eq!(fs::metadata(&path).unwrap().len(), printed.len() as u64);
    let log = File::open(&path).unwrap();
    for offset in [1_000_000, 5, 262_000, printed.len() - 5000] {
        let mut bytes = [0; 5000];
        log.read_exact_at(&mut bytes, offset as u64).unwrap();
        assert_eq!(bytes, printed.as_bytes()[offset..offset + 5000]);
    }

    let mut whole = printed;
    for _ in 0..3 {
        whole += &ward.sh_in(&ward.root, r#"echo '{"type":"late"}' | wardfs record --json"#);
        assert_eq!(fs::metadata(&path).unwrap().len(), whole.len() as u64);
    }
    let mut tail = vec![0; 600_000];
    log.read_exact_at(&mut tail, whole.len() as u64 - 600_000).unwrap();
    assert!(whole.as_bytes().ends_with(&tail));
}

#[test]
fn bad_places_are_refused_and_a_dead_mount_is_cleared() {
    let ward = Sandbox::mounted("mkdir inner");
    let audit = browse(&ward);
    for (dir, why) in [
        ("inner", "inside the root"),
        ("../mnt/inner", "inside the mount"),
        ("../audit", "busy with another mount"),
        ("..", "not empty"),
    ] {
        let outcome = ward.try_run(&["browse", dir]);
        outcome.exits(2);
        assert!(outcome.stderr.contains(why), "{outcome}");
    }
    // The daemon would be reading its own mount.
    ward.try_run(&["create", "copy", "--from", "../audit/demo/current"]).exits(2);
    ward.kill_daemon();
    ward.run(&["unmount", "../audit"]);
    assert!(names(audit).is_empty());
}

#[test]
fn no_sandbox_sees_it_whether_it_came_before_or_after() {
    let said = Sandbox::new().isolated(
        r#"mount --make-shared ~; mkdir root early late; echo secret > root/.env; cd root
        wardfs create demo --from . > /dev/null; wardfs browse ~/early > /dev/null
        coproc wardfs run -- sh -c 'echo ready; read go; find ~/early ~/late -printf "%f\n"'
        exec {answer}<&"${COPROC[0]}"; read -r _ <&"$answer"
        wardfs browse ~/late > /dev/null; cat ~/late/demo/base/.env
        echo go >&"${COPROC[1]}"; cat <&"$answer""#,
    );
    assert_eq!(said, "secret\nearly\nlate\n");
}

#[test]
fn other_users_get_in_only_when_allowed_and_see_nothing_that_any_agent_may_not() {
    let said = with_nobody(
        r#"mkdir root mnt own shared closed; chmod 750 closed; cd root
        for name in open .env prices moved private; do echo "$name" > "$name"; done
        chmod 600 private; ln prices alias
        echo 'workspace: {name: demo, root: ./root,
            agents: {boss: {}, intern: {view: {hidden: [./prices, ./vault]}}}}' > ../team.yaml
        { wardfs create -c ../team.yaml; wardfs snapshot early; wardfs mount ~/mnt --agent boss
          mv ~/mnt/moved ~/mnt/vault; wardfs browse ~/own
          wardfs browse ~/shared --allow-other 2> ~/warned; wardfs browse ~/closed --allow-other 2> ~/quiet
        } > /dev/null
        grep -q 'every user' ~/warned; test ! -s ~/quiet
        fails nobody ls ~/own; fails nobody ls ~/closed; cat ~/own/demo/current/.env
        for state in base current by-label/early; do
            nobody ls -Am ~/shared/demo/$state/
            for name in .env prices alias moved vault private; do
                fails nobody cat ~/shared/demo/$state/$name
            done
        done
        nobody cat ~/shared/demo/current/open; nobody grep -c '"rename"' ~/shared/demo/log.jsonl"#,
    );
    assert_eq!(said, format!(".env\n{}open\n1\n", "open, private\n".repeat(3)));
}
