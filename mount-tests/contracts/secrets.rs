//! `env-pinning`.

use super::HELPERS;
use crate::harness::Sandbox;

/// Saved with a byte-order mark, CRLF and blank lines. No value has a shape that gives it away.
const SOURCES: &str = r#"
mkdir -p ~/.config/wardfs/secrets/team keys
(umask 077; printf '\357\273\277\r\n# why\r\nA="alpaca-%s"\r\n\r\n' 17 > ~/.config/wardfs/secrets/team/prod)
echo bison-$((20 + 3)) > keys/b
"#;
const PINS: &str = "env-pinning: [{key: A, source: team/prod}, {key: B, source: 'file:keys/b'}, {key: C, source: env}]";

#[test]
fn a_pinned_secret_reaches_the_command_and_is_kept_nowhere() {
    let probe = "required-files: [{path: p, tier: optional, health: {command: 'echo $A $B $C >&2; false'}}]";
    let sandbox =
        Sandbox::under_contract(&format!("{PINS}, {probe}, required-indexes: [i]"), SOURCES);
    let script = format!(
        r#"echo x > i; export A=inherited C=camel-$((30 + 1))
        values=(alpaca-$((17)) bison-$((23)) $C)
        read -rd '' agent <<'AGENT' || true{HELPERS}
            echo "$A $B $C" | cksum
            test ! -e keys/b -a ! -e ~/.config/wardfs/secrets/team/prod
            sh -c 'cat i > copy' tool "--opt=$A" "$B" "$C"
            echo "{{\"type\": \"prompt\", \"payload\": {{\"text\": \"use $A\", \"$B\": [\"$C\"]}}}}" | wardfs record
            ! wardfs show "$A:$B"
            exec sh -c ': > i' tool "$A"
AGENT
        exec 3>&1 > ~/said 2>&1
        fails wardfs run --task "t-$C" -- bash -ec "$agent" agent "${{values[@]}}"
        test "$(grep -m1 '^[0-9]* [0-9]*$' ~/said)" = "$(echo "${{values[@]}}" | cksum)"
        wardfs check --recover || true
        wardfs check --dry-run --json
        wardfs log --json; wardfs status; wardfs stop
        echo "{{\"type\": \"plan\", \"payload\": {{\"text\": \"${{values[0]}}\"}}}}" | wardfs record
        wardfs stop
        for value in "${{values[@]}}"; do fails grep -ral -- "$value" ~/said "$WARDFS_HOME" >&3; done
        cat ~/said >&3"#
    );
    let outcome = sandbox.try_sh_in(&sandbox.root, &script);
    let said = std::fs::read_to_string(sandbox.dir.join("home/said")).unwrap();
    assert_eq!(outcome.code, Some(0), "{outcome}\n{said}");
    assert!(
        said.contains("tool --opt=[masked] [masked] [masked]")
            && said.contains("1: [masked] [masked] [masked]"),
        "{said}"
    );
}

#[test]
fn a_value_that_changed_since_green_is_a_warning() {
    let sandbox = Sandbox::under_contract(PINS, SOURCES);
    let run =
        |value: &str| sandbox.try_sh_in(&sandbox.root, &format!("C={value} wardfs run -- true"));
    assert!(!run("first").stderr.contains("env-pinning"));
    run("second").complains(0, &["env-pinning[C]", "the value that it had at green"]);
    assert!(!run("second").stderr.contains("env-pinning"));

    sandbox.sh_in(&sandbox.root, "chmod 644 ~/.config/wardfs/secrets/team/prod");
    run("second").complains(125, &["chmod 600"]);
}

#[test]
fn a_persistent_mount_keeps_no_environment() {
    let sandbox = Sandbox::under_contract(PINS, SOURCES);
    let script = r#"export C=camel-$((30 + 1)) OTHER=otter-$((40 + 1)); wardfs create; wardfs mount --persist "$MNT"
        fails grep -ral -e $C -e $OTHER "$WARDFS_HOME""#;
    sandbox.sh_in(&sandbox.root, script);
}

#[test]
fn a_secret_is_kept_out_of_labels_errors_and_split_words() {
    let pins = "env-pinning: [{key: K, source: env}, {key: L, source: env}]";
    let script = r#"export K=wombat-secret-$((77)) L=$'okapi-1\nokapi-2'
        exits 127 wardfs run -- "$K" 2> ~/said
        wardfs run -- sh -c '! wardfs snapshot "at-$K" && sh -c "echo > f" tool $L' 2>> ~/said
        wardfs stop; fails grep -ral -e "$K" -e okapi ~/said "$WARDFS_HOME"
        L=' ' exits 125 wardfs run true"#;
    let exits = r#"exits() { local status=0; "${@:2}" || status=$?; test $status = "$1"; }"#;
    let sandbox = Sandbox::under_contract(pins, "");
    sandbox.sh_in(&sandbox.root, &format!("{exits}\n{script}"));
}

#[test]
fn a_sync_does_not_import_a_file_that_was_just_pinned() {
    let sandbox = Sandbox::under_contract("", "touch a");
    sandbox.run(&["create"]);
    sandbox.declare("env-pinning: [{key: B, source: 'file:b'}]");
    sandbox.sh_in(&sandbox.root, "echo bison > b; touch c; wardfs sync");
    sandbox.agent(r#"test "$B" = bison -a -e c -a ! -e b"#).exits(0);
    sandbox.sh_in(&sandbox.root, "wardfs sync; fails wardfs show base:b");
}

#[test]
fn the_target_of_a_pinned_symlink_is_not_imported() {
    let pin = "env-pinning: [{key: B, source: 'file:b', allow-symlink: true}]";
    let sandbox = Sandbox::under_contract(pin, "echo bison > real; ln -s real b");
    sandbox.agent(r#"test "$B" = bison -a ! -e real"#).exits(0);
}
