//! What each release wrote, as `make` archived it, can still be read and worked in.

use std::path::Path;

use crate::harness::{Sandbox, names};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mount-tests/sample");

const HELPERS: &str = r#"export WARDFS_WORKSPACE=sales
is() { diff <(echo "$1") <("${@:2}") >&2; }
holds() { describe "$2" | diff "expected/$1.tree" - >&2; }
has_its_events() {
    wardfs -w "$1" log --json | sed -n "1,$(wc -l < "expected/$1.jsonl")p" | jq -Sc . |
        diff <(jq -Sc . "expected/$1.jsonl") - >&2
}
"#;

/// Runs a script in each unpacked sample, whose store is `$WARDFS_HOME`.
fn in_each_sample(script: &str) {
    let mut archives = names(HERE);
    archives.retain(|name| name.ends_with(".tar.gz"));
    assert!(!archives.is_empty());
    for archive in archives {
        let ward = Sandbox::with_store("root/store");
        let here = shlex::try_quote(HERE).unwrap();
        let unpack = format!("tar --no-same-owner -xpf {here}/{archive}");
        ward.sh_in(
            &ward.root,
            &format!("{unpack}; source {here}/describe.bash\n{HELPERS}{script}"),
        );
    }
}

#[test]
fn this_release_has_a_sample() {
    let archive = Path::new(HERE).join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    assert!(archive.exists(), "run mount-tests/sample/make, and commit {archive:?}");
}

#[test]
fn an_earlier_store_has_its_records_and_its_files() {
    in_each_sample(
        r#"is '["archived archived","destroyed destroyed","sales active","trial active"]' \
            jq -sc 'map("\(.name) \(.state)") | sort' <(wardfs list --all --json)
        for name in sales trial archived destroyed; do
            has_its_events "$name"
            wardfs -w "$name" verify --key store/keys/signing.pub
        done
        wardfs verify --checkpoint expected/head.txt
        wardfs gc
        wardfs fsck --full

        is true jq 'select(.label == "first").pinned' <(wardfs snapshots --json)
        is one wardfs -w archived show kept:note
        fails wardfs -w destroyed show kept:note
        is 'done 900' jq -r '"\(.state) \(.tokens)"' <(wardfs report --task quote-1 --json)
        for label in first checkpoint; do
            wardfs mount "$MNT" --at "$label"
            holds "$label" "$MNT"
            wardfs unmount "$MNT"
        done
        wardfs -w trial mount "$MNT"
        holds trial "$MNT""#,
    );
}

#[test]
fn an_earlier_store_replays_its_journal_and_takes_new_work() {
    in_each_sample(
        r#"wardfs mount "$MNT"
        is $'closed\nopen' cat "$MNT"/tail-{closed,open}
        cmp "$MNT"/{table.txt,tail-copy}
        is true jq .payload.recovered <(wardfs log --json --type write --path tail-open)
        fails ls "$MNT/private"
        wardfs check

        wardfs rollback first
        holds first "$MNT"
        is '{"row":1400}' jq -c .state <(wardfs resume checkpoint --json)
        holds checkpoint "$MNT"
        wardfs merge trial
        echo more >> "$MNT/table.txt"
        echo new > "$MNT/drafts/new"
        describe "$MNT" > expected/new.tree
        wardfs -w archived revive
        wardfs unmount "$MNT"
        wardfs stop

        wardfs mount "$MNT"
        holds new "$MNT"
        is $'only in the fork\nnew' cat "$MNT"/{trial.txt,drafts/new}
        wardfs verify --checkpoint expected/head.txt
        wardfs fsck --full"#,
    );
}

#[test]
fn earlier_bundles_and_remotes_arrive_whole() {
    for import in [
        "unbundle plain.bundle",
        "unbundle encrypted.bundle --key throwaway.key",
        "pull plain.remote",
        "pull encrypted.remote --key throwaway.key",
    ] {
        in_each_sample(&format!(
            r#"rm -r store
            wardfs {import}
            has_its_events sales
            wardfs verify --checkpoint expected/head.txt
            wardfs fsck --full
            wardfs mount "$MNT"
            holds checkpoint "$MNT"
            is '{{"row":1400}}' jq -c .state <(wardfs resume --dry-run --json)
            wardfs rollback first
            holds first "$MNT""#
        ));
    }
}
