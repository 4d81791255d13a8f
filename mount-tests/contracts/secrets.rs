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
