//! `wardfs hooks`, `doctor`, and the hooks that `run` adds.

use super::PRELUDE;
use crate::harness::Sandbox;

fn at_home(script: &str) {
    let ward = Sandbox::with_store("home/store");
    ward.sh_in(&ward.dir.join("home"), &format!("{PRELUDE}mkdir project; cd project\n{script}"));
}

#[test]
fn installing_can_be_repeated_and_taken_back() {
    at_home(
        r#"mkdir ~/.claude; printf '{\n  "model": "mine"\n}\n' | tee ~/before > ~/dotfile
        chmod 640 ~/dotfile; ln -s ../dotfile ~/.claude/settings.json
        for name in claude codex gemini cursor opencode dsh; do
            wardfs hooks install $name --json | has '"changed":true'
            wardfs hooks install $name --json | has '"changed":false'
        done
        wardfs doctor | has 'installed for claude, codex, gemini, cursor, opencode, dsh'
        for name in claude codex gemini cursor opencode dsh; do wardfs hooks uninstall $name | has Removed; done
        wardfs doctor | has 'none are installed'
        cmp ~/before ~/dotfile; test -L ~/.claude/settings.json; stat -c %a ~/dotfile | has 640

        for bad in '{"a": ' '[]' '{"hooks": 1}' '{"hooks": {}, "hooks": {}}' '{"hooks": {"Stop": {}}}'; do
            echo "$bad" > ~/dotfile; fails wardfs hooks install claude 2>&1 | has 'settings.json is not as'
            has "$bad" < ~/dotfile
        done"#,
    );
}

#[test]
fn doctor_finds_stale_and_doubled_hooks() {
    at_home(
        r#"cp "$(command -v wardfs)" ~/wardfs; ~/wardfs hooks install gemini; ~/wardfs hooks install dsh; rm ~/wardfs
        wardfs doctor | has "settings.json run $HOME/wardfs, which is missing; those in $HOME/.dsh"
        wardfs hooks install gemini; wardfs hooks install dsh; wardfs hooks install gemini --project
        wardfs doctor | has 'fix: run `wardfs hooks uninstall gemini`'
        wardfs hooks uninstall gemini; sed -i s/AfterTool/BeforeModel/ .gemini/settings.json
        wardfs doctor | has 'are stale'
        sed -i s/BeforeModel/BeforeTool/ .gemini/settings.json; wardfs doctor | has 'are doubled'"#,
    );
}

#[test]
fn doctors_fix_mends_the_file_that_has_the_hooks_and_keeps_worktrees() {
    at_home(
        r#"mkdir ~/"it's \$here"; cp "$(command -v wardfs)" ~/it*; ~/it*/wardfs hooks install claude --worktrees
        sh -c "$(python3 -c 'import json; print(json.load(open(0))["hooks"]["Stop"][0]["hooks"][0]["command"])' \
            < ~/.claude/settings.json)" <<< '{}'
        mkdir .claude; mv ~/.claude/settings.json ~/local; ln -s ~/local .claude/settings.local.json; rm -r ~/it*
        wardfs doctor | has 'fix: run `wardfs hooks install claude --project`'
        wardfs hooks install claude --project; wardfs doctor | has 'installed for claude'; has WorktreeCreate < ~/local
        wardfs hooks uninstall claude --project; wardfs doctor | has 'none are installed'
        ln -s ../to-be ~/.claude/settings.json; wardfs hooks install claude; has 'hook claude' < ~/to-be"#,
    );
}

#[test]
fn a_worktree_is_never_another_projects_workspace() {
    at_home(
        r#"worktree() { tell WorktreeCreate '"name": "fix"'; }
        wardfs create own --from .; dir=$(worktree); worktree | has "$dir"
        mkdir ~/other; cd ~/other; wardfs create other --from .; fails worktree 2>&1 | has "belongs to $HOME/project"
        tell WorktreeRemove '"worktree_path": "'$dir'"'; test ! -e "$dir""#,
    );
}

#[test]
fn claude_codes_state_is_a_copy_that_lasts_until_the_users_own_changes() {
    at_home(
        r#"mkdir ~/.claude; echo own > ~/.claude.json; echo kept > ~/other
        inside() { wardfs run -- sh -c "cd \$CLAUDE_CONFIG_DIR; $1" 2> /dev/null; }
        inside 'cat .claude.json; echo saved > new; mv new .claude.json' | has own
        inside 'cat .claude.json; ln -sf ../other .claude.json' | has saved; has own < ~/.claude.json
        echo newer > ~/.claude.json; inside 'cat .claude.json' | has newer; has kept < ~/other"#,
    );
}

#[test]
fn run_shows_a_harness_its_hooks_in_every_mode_and_leaves_none() {
    at_home(
        r#"printf '#!/bin/sh\ncat ~/.cursor/hooks.json' > cursor-agent; chmod +x cursor-agent
        mkdir ~/.cursor; echo '{"hooks": {"stop": [{"command": "mine"}]}}' | tee ~/before > ~/.cursor/hooks.json
        for mode in workspace trusted strict; do
            wardfs run --sandbox $mode -- ./cursor-agent > ~/$mode; has 'wardfs hook cursor' < ~/$mode
        done
        has mine < ~/workspace; fails grep mine ~/strict
        wardfs run --no-hooks -- ./cursor-agent | cmp - ~/before"#,
    );
}
