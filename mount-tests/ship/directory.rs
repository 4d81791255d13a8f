//! `file://`

use super::{add_notes, awkward_workspace, workspace};
use crate::harness::Sandbox;

const SHIP: &str = r#"ship() { wardfs ship "file://$SANDBOX/out/the logs" "$@"; }
    logs="$SANDBOX/out/the logs"
    is_whole() {
        cmp "$logs"/demo-*.jsonl <(wardfs log --json)
        wardfs verify --file "$logs"/demo-*.jsonl --checkpoint "$logs"/demo-*.checkpoint | grep 'to the end'
    }
"#;

#[track_caller]
fn sh(ward: &Sandbox, script: &str) {
    ward.sh_in(&ward.root, &format!("{SHIP}{script}"));
}

#[test]
fn a_directory_holds_the_log_and_its_checkpoint() {
    let ward = awkward_workspace();
    sh(
        &ward,
        r#"ship; is_whole; ship | grep 'Nothing new'; test "$(stat -c %a "$logs"/*.jsonl)" = 600"#,
    );
    add_notes(&ward, 150, 30_000);
    sh(&ward, "ship | grep '150 events and 2 checkpoints'; is_whole");
    sh(
        &ward,
        r#"wardfs fork side; ship --all; cmp "$logs"/side-*.jsonl <(wardfs -w side log --json)"#,
    );
}

#[test]
fn whatever_a_kill_leaves_is_mended() {
    let ward = workspace();
    add_notes(&ward, 2, 10_000);
    sh(
        &ward,
        r#"ship; file=$(echo "$logs"/*.jsonl)
        for size in -1 -9000 -15000 10 0; do truncate -s "$size" "$file"; ship; is_whole; done
        printf '{"seq":9,"ev' >> "$file"; ship; is_whole
        truncate -s +100 "$file"; ship; is_whole
        rm "$logs"/*.checkpoint; ship; is_whole
        # After the lines, and before the checkpoint and the cursor.
        rm -r "$logs"/*.checkpoint "$WARDFS_HOME/shipping"; ship | grep '0 events'; is_whole
        rm -r "$logs"; ship; is_whole"#,
    );
}

#[test]
fn a_full_disk_loses_nothing() {
    Sandbox::new().isolated(&format!(
        r#"{SHIP}wardfs create demo; export WARDFS_WORKSPACE=demo
        printf '{{"type":"note","payload":"%010000d"}}\n' {{1..20}} | wardfs record > /dev/null
        mkdir "$SANDBOX/out"; mount -t tmpfs -o size=512k none "$SANDBOX/out"
        head -c 400k /dev/zero > "$SANDBOX/out/filler"
        fails ship 2> error; grep -i 'no space' error; test -s "$logs"/*.jsonl
        rm "$SANDBOX/out/filler"; ship; is_whole"#
    ));
}

#[test]
fn a_file_that_is_not_the_records_is_left_alone() {
    sh(
        &workspace(),
        r#"ship; file=$(echo "$logs"/*.jsonl)
        for line in 'my notes' "{\"seq\":3,\"hash\":\"$(printf %064d 1)\"}"; do
            printf '%s\n' "$line" > "$file"
            fails ship 2> ../error; grep 'move .*away' ../error; test "$(cat "$file")" = "$line"
        done
        rm "$file"; ship; printf 'my notes' >> "$file"; cp "$file" ../kept; fails ship; cmp "$file" ../kept
        printf 'my notes' > "$file"; fails ship; test "$(cat "$file")" = 'my notes'
        rm "$file"; : > ../target; ln -s "$SANDBOX/target" "$file"; fails ship; test ! -s ../target"#,
    );
}

#[test]
fn a_directory_in_a_mount_or_a_file_is_refused() {
    let ward = Sandbox::mounted("touch file");
    for (dir, cause) in [
        (ward.path("logs"), "inside the wardfs mount"),
        (ward.root.join("file"), "not a directory"),
    ] {
        let outcome = super::ship(&ward, &format!("file://{}", dir.display()), &[]);
        assert!(outcome.exits(2).contains(cause), "{outcome}");
    }
}
