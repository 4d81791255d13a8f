use std::fs;

use super::{Machine, sandboxes};
use crate::harness::VARIED;

const CHANGES: &str = "mkdir -p w/deep; echo one > w/deep/a; ln w/deep/a w/twin; ln -s deep w/link
    head -c 300000 /dev/urandom > w/large; truncate -s 40M w/sparse; wardfs snapshot first --pin
    mv w/deep w/moved; echo two >> w/twin; setfattr -n user.k -v v w/large; wardfs snapshot second
    rm -r w/moved; echo file > w/moved; rm w/link; mkdir w/link; wardfs snapshot third
    wardfs rollback first; echo last > w/last";

#[test]
fn a_bundle_carries_the_tree_its_snapshots_and_its_record_and_a_later_one_adds_to_them() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create(VARIED);
    a.work(CHANGES);
    a.sh("wardfs bundle $SHARED/x --with-secrets");
    assert_eq!(b.json("unbundle $SHARED/x")["outcome"], "created");
    b.assert_same_as(&a);
    assert_eq!(b.sh("wardfs diff"), a.sh("wardfs diff"));
    assert_eq!(b.json("unbundle $SHARED/x")["outcome"], "up_to_date");

    b.work("mv w v; echo more >> v/twin; wardfs snapshot there; rm v/large");
    b.sh("wardfs bundle $SHARED/x --with-secrets");
    assert_eq!(a.json("unbundle $SHARED/x")["outcome"], "updated");
    a.assert_same_as(&b);
    a.work("echo again >> v/twin; cmp v/twin v/deep/a");
    a.sh("wardfs gc; wardfs stop; wardfs apply; grep -q again v/twin");
    a.assert_sound();
}

#[test]
fn a_fork_arrives_with_what_it_inherits_and_knows_what_is_unapplied() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create("echo old > kept; echo old > edited; echo old > gone");
    a.work("echo parent > edited; rm gone");
    a.sh("wardfs fork child");
    let [a, b] = [a, b].map(|it| Machine { setup: it.setup.replace("=demo", "=child"), ..it });
    a.work("echo child > new");
    a.sh("wardfs bundle $SHARED/x");
    b.sh("echo old > kept; echo old > edited; echo old > gone; wardfs unbundle $SHARED/x --root .");
    b.assert_same_as(&a);
    assert_eq!(
        b.sh("wardfs apply >&2; tail *"),
        "==> edited <==\nparent\n\n==> kept <==\nold\n\n==> new <==\nchild\n"
    );
}

#[test]
fn a_damaged_cut_or_locked_bundle_is_refused_and_changes_nothing() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create("head -c 200000 /dev/urandom > noise");
    a.sh("cd $SHARED; wardfs keygen key; wardfs keygen other; wardfs bundle plain; wardfs bundle sealed --key key");
    let shared = a.sandbox.dir.join("shared");
    for name in ["plain", "sealed"] {
        let whole = fs::read(shared.join(name)).unwrap();
        let places = [0, 5, 17, 40, whole.len() / 2, whole.len() - 40, whole.len() - 1];
        let flipped = places.map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
        let cut = places.map(|at| whole[..at].to_vec());
        for bytes in flipped.into_iter().chain(cut).chain([[&whole[..], b"x"].concat()]) {
            fs::write(shared.join("bad"), bytes).unwrap();
            b.fails("unbundle $SHARED/bad --key $SHARED/key", 3, "cannot import");
        }
    }
    b.fails("unbundle $SHARED/sealed", 3, "give its key");
    b.fails("unbundle $SHARED/sealed --key $SHARED/other", 3, "another key");
    b.fails("unbundle $SHARED/sealed --key $SHARED/plain", 2, "not an age identity");
    b.fails("unbundle $SHARED", 2, "not a regular file");
    assert!(!b.sandbox.store.exists());

    b.sh(r"printf '\xef\xbb\xbf' > $HOME/key; sed 's/$/\r/' $SHARED/key >> $HOME/key");
    b.sh("WARDFS_KEY_FILE=$HOME/key wardfs unbundle $SHARED/sealed");
    b.assert_same_as(&a);
    a.fails("bundle -", 2, "standard output");
    a.fails("bundle noise", 2, "something else is there");
    a.fails("keygen $SHARED/key", 3, "exists");
}

#[test]
fn an_auditor_gets_the_record_and_no_contents() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create("echo kx83-contents > file");
    a.work("cat file");
    a.sh(r#"python3 -c 'print("""{"type":"plan","payload":"%s"}""" % ("p" * 50000))' | wardfs record"#);
    let recipient = b.sh("wardfs keygen $HOME/key");
    a.sh(&format!("wardfs bundle $SHARED/x --record-only --recipient {recipient}"));
    assert_eq!(b.json("unbundle $SHARED/x --key $HOME/key")["state"], "destroyed");
    assert_eq!(b.sh("wardfs log --json"), a.sh("wardfs log --json"));
    b.assert_sound();

    a.sh("wardfs destroy; wardfs bundle $SHARED/y --record-only; fails grep -a kx83 $SHARED/y");
    b.sh("wardfs unbundle $SHARED/y; fails grep -ra kx83 $WARDFS_HOME");
    assert_eq!(b.sh("wardfs log --json"), a.sh("wardfs log --json"));
    b.assert_sound();
}

#[test]
fn the_senders_root_is_never_used_and_a_namesake_is_never_replaced() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create("echo old > file");
    a.work("echo new > file");
    a.sh("wardfs bundle $SHARED/x");
    b.fails("unbundle $SHARED/x --root .", 2, "is empty");
    b.sandbox.create("echo mine > file");
    b.fails("unbundle $SHARED/x", 2, "another workspace named demo");

    b.sh("wardfs destroy");
    assert_eq!(b.json("unbundle $SHARED/x")["left_out"][0], "root");
    b.fails("apply", 2, "no root");
    assert_eq!([a.sh("cat file"), b.sh("cat file")], ["old\n", "mine\n"]);
}
