//! Nothing of the agent's runs outside the sandbox, or damages the root's repository.

use super::{check, repository, sh};

#[test]
fn hooks_and_configuration_are_held_back_pointed_out_and_never_run() {
    check(
        &repository(""),
        r#"commit agent a; agent replace HEAD~ HEAD; agent pack-refs --all; cd "$MNT"
        printf '#!/bin/sh\ntouch %s/ran\n' "$SANDBOX" > .git/hooks/reference-transaction
        chmod +x .git/hooks/*; git config core.fsmonitor "$MNT/.git/hooks/reference-transaction"
        echo '* filter=x' > .git/info/attributes; echo /none > .git/objects/info/alternates; touch .git/unknown
        cd "$ROOT"; config=$(cat .git/config)
        held=(config hooks/reference-transaction info/attributes objects/info/alternates unknown packed-refs)
        for command in diff apply 'apply .git'; do
            says 0 '' wardfs $command; for name in "${held[@]}"; do [[ $said == *".git/$name"* ]]; done
        done
        for name in "${held[@]:1}"; do [ ! -e ".git/$name" ]; done
        is "$(cat .git/config)$(user replace)" "$config"; is "$(user log -1 --format=%s)" 'agent a'
        user remote add origin none; wardfs sync; [ ! -e "$SANDBOX/ran" ]; grep -q origin "$MNT/.git/config"
        wardfs apply .git/hooks/reference-transaction .git/packed-refs
        [ -x .git/hooks/reference-transaction ]; [ -n "$(user replace)" ]; fails grep -q fsmonitor .git/config
        wardfs apply .git/config; grep -q fsmonitor .git/config; grep -q origin .git/config
        user config --unset core.fsmonitor; rm "$MNT/.git/objects/info/alternates"; wardfs sync"#,
    );
}

#[test]
fn files_that_git_or_a_harness_would_run_are_held_back() {
    let seed = r"mkdir -p .husky/_ tools; git config core.hooksPath .husky/_; git config include.path ../shared
        ln -s ../../tools/check .git/hooks/pre-push";
    check(
        &repository(seed),
        r#"held=(.husky/pre-commit .husky/_/h shared tools/check .claude/settings.local.json .mcp.json
            sub/.codex/hooks.json .opencode/plugins/p.js sub/wardfs.yaml linked/.git .gemini)
        (cd "$MNT"; mkdir -p .claude sub/.codex .opencode/plugins linked; ln -s sub .gemini
            touch "${held[@]::10}" .claude/notes.md tools/other)
        for command in diff apply; do
            says 0 '' wardfs $command; for name in "${held[@]}"; do [[ $said == *"$name"* ]]; done
        done
        for name in "${held[@]}"; do [ ! -e "$name" ]; done; ls .claude/notes.md tools/other
        wardfs apply .husky/pre-commit; ls .husky/pre-commit"#,
    );
}

#[test]
fn damage_in_the_workspace_stays_there() {
    let ward = repository("");
    for damage in [
        r#"commit agent c; cp -f "$(loose HEAD:a)" "$(loose HEAD:c)""#,
        r#"commit agent c; rm -f "$(loose HEAD:c)""#,
        r#"commit agent c; chmod +w "$(loose HEAD)"; echo junk > "$(loose HEAD)""#,
        r#"agent rev-parse HEAD:a > "$MNT/.git/refs/heads/blob""#,
        r#"printf 'tree %s\n\nno author\n' "$(agent write-tree)" |
            agent hash-object -w -t commit --literally --stdin > "$MNT/.git/refs/heads/bad""#,
        r#"agent update-index --add --cacheinfo 100644,1234567890123456789012345678901234567890,c"#,
        r#"echo junk > "$MNT/.git/packed-refs""#,
    ] {
        let script = format!(
            r#"loose() {{ agent rev-parse "$1" | sed "s,..,$MNT/.git/objects/&/,"; }}
            before=$(find . -type f -exec cksum {{}} + | sort); {damage}
            says 3 'in the workspace is damaged' wardfs apply
            is "$(find . -type f -exec cksum {{}} + | sort)" "$before"; wardfs rollback base"#
        );
        sh(&ward, &script);
    }
    check(&ward, "commit agent c; wardfs apply; agree HEAD");
}

#[test]
fn a_lock_in_the_root_is_respected_and_the_agents_stays_behind() {
    check(
        &repository(""),
        r#"commit agent a; touch "$MNT/.git/index.lock" .git/refs/heads/main.lock
        says 3 main.lock wardfs apply; is "$(user log --format=%s)$(user status -s)" first
        rm .git/refs/heads/main.lock; wardfs apply; agree HEAD; [ ! -e .git/index.lock ]
        rm "$MNT/.git/index.lock""#,
    );
}

#[test]
fn a_sync_waits_for_the_agents_lock_unless_nothing_is_mounted() {
    check(
        &repository(""),
        r#"commit user a; touch "$MNT/.git/index.lock"
        says 3 .git/index.lock wardfs sync; is "$(agent log --format=%s)" first
        (sleep 0.3; rm "$MNT/.git/index.lock") & wardfs sync; wait; agree HEAD
        commit user b; touch "$MNT/.git/index.lock"; wardfs unmount "$MNT"; wardfs sync
        wardfs mount "$MNT"; rm "$MNT/.git/index.lock"; agree HEAD; is "$(agent status -s)" ''"#,
    );
}

#[test]
fn so_are_hooks_that_the_users_configuration_names_and_the_targets_of_linked_settings() {
    let seed = "git config --global core.hooksPath tools/hooks; mkdir -p .claude agents tools/hooks
        ln -s ../shared.json .claude/settings.json; ln -s agents .cursor";
    check(
        &repository(seed),
        r#"held=(tools/hooks/pre-commit shared.json agents/mcp.json)
        (cd "$MNT"; touch "${held[@]}" agents/notes tools/other)
        says 0 tools/hooks/pre-commit wardfs apply tools; ls tools/other
        says 0 '' wardfs apply; for name in "${held[@]}"; do [[ $said == *"$name was held"* ]]; done
        for name in "${held[@]}"; do [ ! -e "$name" ]; done; ls agents/notes
        wardfs apply "${held[@]}"; ls "${held[@]}""#,
    );
}
