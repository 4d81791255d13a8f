//! Signatures and checkpoints show what hashes cannot. `verifying` has the plain edits.

use std::fs;

use serde_json::Value;
use wardfs::audit::{Chain, Filter, Head, Order, Payload, Reader, Writer};
use wardfs::store::catalog;

use crate::harness::Sandbox;

/// A store at rest, with a checkpoint in `head` and a copy from before its last mount in `older`.
fn signed() -> Sandbox {
    let ward = Sandbox::mounted("");
    ward.sh("echo 100 > price");
    ward.unmount();
    ward.sh_in(&ward.dir, "wardfs stop; cp -a store older");
    ward.mount();
    ward.sh("echo 90 > price");
    ward.unmount();
    ward.sh_in(&ward.root, "wardfs stop; wardfs checkpoint > head; wardfs log --json > export");
    ward
}

#[track_caller]
fn verdict(ward: &Sandbox, flags: &str, status: i32) -> Value {
    ward.try_sh_in(&ward.root, &format!("wardfs verify --json {flags}"))
        .exits(status)
        .parse()
        .unwrap()
}

#[test]
fn an_unmount_signs_the_head_and_later_events_are_the_unsigned_tail() {
    let ward = signed();
    let whole = verdict(&ward, "", 0);
    assert_eq!((&whole["signed_seq"], &whole["unsigned_tail"]), (&whole["events"], &0.into()));
    ward.snapshot("later");
    assert_eq!(verdict(&ward, "--checkpoint head --key head", 0)["unsigned_tail"], 1);
    ward.sh_in(&ward.root, "wardfs checkpoint --json > new");
    assert_eq!(verdict(&ward, "--checkpoint new", 0)["unsigned_tail"], 0);
}

#[test]
fn another_machine_checks_an_export_with_the_key() {
    let (ward, other) = (signed(), signed());
    let (export, head) = (ward.root.join("export"), ward.root.join("head"));
    let (export, head) = (export.display(), head.display());
    let key = verdict(&ward, "", 0)["keys"][0].as_str().unwrap().to_owned();
    verdict(&other, &format!("--file {export} --key {key} --checkpoint {head}"), 0);
    verdict(&other, &format!("--file {export} --key head"), 1);
    verdict(&other, &format!("--file {export} --checkpoint head"), 1);
    verdict(&other, &format!("--checkpoint {head}"), 1);
    verdict(&other, "--checkpoint <(sed 's/^seq .*/seq 1/' head)", 1);
    verdict(&other, "--checkpoint export", 2);
    verdict(&other, "--key wardfs+nonsense", 2);
}

#[test]
fn an_older_database_shows_and_an_older_store_or_a_cut_export_needs_the_checkpoint() {
    let ward = signed();
    ward.sh_in(&ward.dir, "rm -r store/records; cp -a older/records store");
    let first_missing = verdict(&ward, "", 1)["first_bad_seq"].clone();
    ward.sh_in(&ward.dir, "rm -r store; mv older store");
    verdict(&ward, "", 0);
    assert_eq!(verdict(&ward, "--checkpoint head", 1)["first_bad_seq"], first_missing);

    assert_eq!(verdict(&ward, "--file <(head -n 3 export)", 0)["unsigned_tail"], 3);
    assert_eq!(
        verdict(&ward, "--file <(head -n 3 export) --checkpoint head", 1)["first_bad_seq"],
        4
    );
}

#[test]
fn a_chain_recomputed_without_the_key_fails_at_the_next_signature() {
    let ward = signed();
    let path = ward.status().audit_db;
    let first_signed = ward.events(&["--type", "unmount"])[0].seq;
    ward.run(&["stop"]);

    let reader = Reader::open(path.as_path()).unwrap();
    let identity = reader.identity().clone();
    let mut chain = Chain::new(identity.clone(), Head::default());
    let everything = Filter::default();
    let forged =
        Vec::from_iter(reader.scan(&everything, 1..=u64::MAX, Order::OldestFirst).map(|stored| {
            let mut linked = stored.unwrap().linked;
            if linked.event.kind == "write" {
                linked.event.payload = Payload::at("innocent".into());
            }
            chain.link(linked.event, linked.origin)
        }));
    drop(reader);
    fs::remove_dir_all(ward.store.join("records")).unwrap();
    fs::create_dir(ward.store.join("records")).unwrap();
    Writer::create(path.as_path(), &identity).unwrap().append(&forged).unwrap();
    let store = rusqlite::Connection::open(ward.store.join("store.db")).unwrap();
    let listed = catalog::by_name_or_id(&store, "demo").unwrap().remove(0);
    catalog::save_tip(&store, listed.tree, &catalog::Tip { head: chain.head(), ..listed.tip })
        .unwrap();
    drop(store);

    for flags in ["", "--file <(wardfs log --json)"] {
        assert_eq!(verdict(&ward, flags, 1)["first_bad_seq"], first_signed);
    }
}
