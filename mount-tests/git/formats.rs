//! SHA-256, reftables, shallow and partial clones, and large files' storage.

use super::{HELPERS, check, repository, repository_made_with};
use crate::harness::Sandbox;

const BOTH_WAYS: &str = r#"commit agent a; agent tag -am note v1; agent branch gone; user branch mine; user gc -q
    echo 1 > staged; user add staged; wardfs apply; agree HEAD v1 gone; is "$(user status -s)" 'A  staged'
    user branch -qD gone; user checkout -q -b next; commit user b; wardfs sync
    is "$(agent for-each-ref; agent status -sb)" "$(user for-each-ref; user status -sb)""#;

#[test]
fn sha_256_repositories_work() {
    check(&repository_made_with("--object-format=sha256", ""), BOTH_WAYS);
}

#[test]
fn reftables_work() {
    let made = r#"git init -q --ref-format=reftable "$MNT/new"; git -C "$MNT/new" commit -q --allow-empty -m made
        says 0 made wardfs diff; wardfs apply; is "$(git -C new log --format=%s)" made; git -C new fsck
        commit agent c; commit user d; says 1 refs/heads/next wardfs apply; wardfs apply --ours"#;
    check(&repository_made_with("--ref-format=reftable", ""), &format!("{BOTH_WAYS}\n{made}"));
}

#[test]
fn a_change_of_format_is_refused() {
    super::sh(
        &repository(""),
        "commit agent a; rm -r .git/logs; user refs migrate --ref-format=reftable
        says 3 'storage of refs' wardfs apply; user fsck",
    );
}

fn clone_with(flag: &str) -> Sandbox {
    Sandbox::mounted(&format!(
        r#"{HELPERS} origin() {{ git -C "$SANDBOX/origin" "$@"; }}
        git init -q "$SANDBOX/origin"; origin config uploadpack.allowFilter true
        commit origin a; commit origin a; commit origin b; git clone -q {flag} "file://$SANDBOX/origin" ."#
    ))
}

#[test]
fn a_shallow_clone_works_and_can_be_deepened() {
    let deepen = r#"user fetch -q --unshallow; wardfs sync
        is "$(agent log --format=%s)" "$(user log --format=%s)"; [ ! -e "$MNT/.git/shallow" ]"#;
    check(&clone_with("--depth 1"), &format!("{BOTH_WAYS}\n{deepen}"));
}

#[test]
fn a_partial_clone_works() {
    let fetch = r#"origin() { git -C "$SANDBOX/origin" "$@"; }
        commit origin c; agent fetch -q; commit origin d; user fetch -q; commit origin e
        wardfs apply; wardfs sync; agree origin/main; agent fetch -q; wardfs apply; agree origin/main"#;
    check(&clone_with("--filter=blob:none"), &format!("{BOTH_WAYS}\n{fetch}"));
}

#[test]
fn a_large_files_object_arrives_if_it_is_what_its_name_says() {
    check(
        &repository(""),
        r#"id=$(echo large | sha256sum | cut -c-64); dir=.git/lfs/objects/${id::2}/${id:2:2}
        mkdir -p "$MNT/$dir"; echo large | tee "$MNT/$dir/$id" > "$MNT/$dir/wrong"
        says 0 "$dir/wrong" wardfs apply; is "$(ls "$dir")" "$id""#,
    );
}
