use super::lines::start;
use super::{Machine, everything_in, sandboxes};

/// Too short and varied for compression to hide them.
const SECRETS: [&str; 3] = ["K=q7Zp1", "K=w9Xr2", "v3Tn8"];

/// A secret that has changed, with a link, a copy and an earlier name, and a hidden directory.
fn create(machine: &Machine) {
    machine.sh("echo 'workspace: {name: demo, view: {hidden: [./private]}}' > wardfs.yaml
        mkdir app private; echo K=q7Zp1 > app/.env; ln app/.env linked; echo code > app/main
        echo v3Tn8 > private/note; echo K=w9Xr2 > earlier; wardfs create --from .; wardfs snapshot one
        rm app/.env; mv earlier app/.env; cp app/.env copy; wardfs sync");
}

#[test]
fn secrets_stay_behind_under_every_name_and_are_never_taken_for_deleted() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    create(&a);
    let withheld = serde_json::json!(["app/.env", "copy", "earlier", "linked", "private"]);
    assert_eq!(a.json("push $SHARED/remote")["withheld"], withheld);
    a.sh("cp private/note later; wardfs sync; wardfs push $SHARED/remote; wardfs bundle $SHARED/x");
    let sent = everything_in(&a.sandbox.dir.join("shared"));
    assert!(sent.contains("code") && !SECRETS.iter().any(|secret| sent.contains(secret)));

    b.sh(&format!("cp -a {}/. .; wardfs pull $SHARED/remote --root .", a.sandbox.root.display()));
    b.assert_sound();
    assert_eq!(
        b.work("find . -type f | sort; rm -r app; echo new > new"),
        "./app/main\n./wardfs.yaml\n"
    );
    b.sh("wardfs push $SHARED/remote");
    a.sh("wardfs pull $SHARED/remote; wardfs show one:app/.env; wardfs show @$(wardfs log | wc -l):private/note");
    for machine in [&a, &b] {
        machine
            .sh("wardfs apply; test -f new -a ! -e app/main; ls app/.env copy linked private/note");
        machine.sh("wardfs sync; wardfs apply; ls app/.env copy linked private/note");
        machine.work("fails cat app/.env; fails ls private");
        machine.assert_sound();
    }
}

#[test]
fn a_secret_that_a_diverged_line_withheld_is_not_deleted_when_that_line_comes_back() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    b.sh("echo K=q7Zp1 > .env; wardfs sync; wardfs push $SHARED/remote");
    a.work("echo a > a");
    a.sh("wardfs pull $SHARED/remote; wardfs merge demo-pulled; wardfs push $SHARED/remote");
    b.work("echo b > b");
    b.sh("wardfs pull $SHARED/remote; wardfs merge demo-pulled; wardfs apply");
    assert_eq!(b.sh("cat a b .env"), "a\nb\nK=q7Zp1\n");
}

#[test]
fn what_a_sender_hides_stays_hidden_after_a_merge_and_under_a_changed_configuration() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    let declare = |hidden| {
        format!("echo 'workspace: {{name: demo, exclude: [wardfs.yaml], {hidden}}}' > wardfs.yaml")
    };
    a.sh(&declare("agents: {one: {view: {hidden: [./first]}}}"));
    a.sh("echo 1 > first; wardfs create --from .; wardfs push $SHARED/remote --with-secrets");
    b.sh(&declare("version: one"));
    b.sh("echo 1 > first; wardfs pull $SHARED/remote --root .");
    b.work("fails cat first; echo b > b");

    a.sh(&declare("view: {hidden: [./first, ./second]}"));
    a.sh("echo 2 > second; wardfs run -- true; wardfs push $SHARED/remote --with-secrets");
    b.sh("wardfs pull $SHARED/remote; wardfs merge demo-pulled");
    b.sh(&declare("version: two"));
    assert_eq!(b.sh("wardfs run -- ls"), "b\n");
    assert_eq!(b.json("bundle $SHARED/x")["withheld"], serde_json::json!(["first", "second"]));
}

#[test]
fn secrets_travel_when_asked_for_and_stay_hidden() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    create(&a);
    let withheld = a.json("push $SHARED/remote")["withheld"].take();
    b.json("pull $SHARED/remote");
    a.json("push $SHARED/remote --with-secrets");
    assert_eq!(b.json("pull $SHARED/remote")["withheld"], withheld);
    b.sh("wardfs destroy --purge; wardfs pull $SHARED/remote");
    b.assert_same_as(&a);
    b.work("fails cat app/.env; fails ls private");
}

#[test]
fn with_a_key_a_remote_learns_no_name_content_or_hash_and_takes_no_other_key() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    create(&a);
    a.sh("cd $SHARED; wardfs keygen key; wardfs keygen other; wardfs push remote --key key; wardfs push plain");
    let hash = a.sh("sha256sum app/main")[..64].to_owned();
    let raw_hash = String::from_utf8_lossy(&hex::decode(&hash).unwrap()[..16]).into_owned();
    let id = a.json("status")["id"].as_str().unwrap().to_owned();
    let [sealed, plain] =
        ["remote", "plain"].map(|it| everything_in(&a.sandbox.dir.join("shared").join(it)));
    for text in ["demo", "private", "wardfs.yaml", &id, raw_hash.trim_matches('\u{fffd}')] {
        assert!(plain.contains(text) && !sealed.contains(text), "{text}");
    }
    assert!(!SECRETS.iter().chain([&&*hash]).any(|secret| sealed.contains(secret)));

    a.work("echo more > more");
    for (machine, command) in [(&a, "push"), (&b, "pull")] {
        machine.fails(&format!("{command} $SHARED/remote"), 3, "give its key");
        machine.fails(&format!("{command} $SHARED/remote --key $SHARED/other"), 3, "another key");
        machine.fails(&format!("{command} $SHARED/plain --key $SHARED/key"), 3, "not encrypted");
    }
    assert_eq!(everything_in(&a.sandbox.dir.join("shared/remote")), sealed);
    a.sh("wardfs push $SHARED/remote --key $SHARED/key");
    b.sh("wardfs pull $SHARED/remote --key $SHARED/key");
    b.assert_same_as(&a);
}

#[test]
fn an_agent_cannot_read_the_key() {
    let sandbox = crate::harness::Sandbox::new();
    sandbox.create("echo text > file; wardfs keygen $HOME/key");
    let script = "wardfs run -- grep -q AGE-SECRET $HOME/key
        WARDFS_KEY_FILE=$HOME/key wardfs run -- sh -c '! grep -q AGE-SECRET $HOME/key'";
    sandbox.sh_in(&sandbox.root, script);
}
