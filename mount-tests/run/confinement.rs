//! What a confined command cannot reach.

use super::{as_both_users, in_project};

#[test]
fn no_path_leads_to_a_hidden_file_or_the_real_root() {
    as_both_users(
        "mkdir -p $home/{alias,project}; chown --reference=$home $home/project
         mount --bind $home/project $home/alias",
        r#"mkdir ~/.ssh ~/other ~/mnt ~/runtime; echo hunter2 | tee ~/.ssh/id ~/.netrc ~/other/file ~/runtime/token
        wardfs create other --from ~/other; rm ~/other/file; wardfs -w other mount ~/mnt
        before=$(tar c . | sha256sum)
        export XDG_RUNTIME_DIR=~/runtime; exec 7< .; cd src
        inside <<'END'
        is ~/project/src pwd -P; is one cat a
        for top in .. ~/project ~/project/../project ~/alias /proc/{self,1}/{cwd/..,root$HOME/project} /proc/self/fd/7; do
            fails cat $top/.env
            echo changed > $top/b || true
        done
        fails grep -rs hunter2 ~
        is "" find $WARDFS_HOME ~/mnt ~/.ssh ~/alias ~/runtime -mindepth 1
        fails touch ~/new; fails touch ~/mnt/new; fails touch $WARDFS_HOME/new; fails mv ~/project ~/moved
        fails umount ~/project
        fails unshare -Urm sh -c 'umount -l ~/project; cat ~/project/.env'
        echo private > /tmp/scratch
        is wardfs cat /proc/1/comm
END
        cd ..; is "$before" eval 'tar c . | sha256sum'
        is changed wardfs run -- cat b; fails wardfs run -- cat /tmp/scratch
        wardfs unmount ~/mnt"#,
    );
}

#[test]
fn a_mount_made_during_a_run_stays_out_of_it() {
    as_both_users(
        "mount --make-rshared ~",
        r#"mkdir ~/other ~/mnt; touch ~/other/file; wardfs create other --from ~/other
        coproc wardfs run -- sh -c 'echo up; read _; echo "[$(ls ~/mnt)]"; read _'
        read -ru ${COPROC[0]}; wardfs -w other mount ~/mnt; echo >&${COPROC[1]}
        read -ru ${COPROC[0]}; is "[]" echo "$REPLY"; echo >&${COPROC[1]}; wait
        wardfs unmount ~/mnt"#,
    );
}

#[test]
fn a_run_does_not_keep_another_mount_alive() {
    as_both_users(
        "mountpoint -q /sys/fs/fuse/connections || mount -t fusectl none /sys/fs/fuse/connections",
        r#"mkdir ~/mnt; wardfs create other; wardfs -w other mount ~/mnt
        coproc wardfs run -- sh -c 'echo up; read _'
        read -ru ${COPROC[0]}; wardfs unmount ~/mnt
        wardfs -w other log --type unmount | has unmount
        echo >&${COPROC[1]}; wait"#,
    );
}

#[test]
fn another_stores_dead_mount_does_not_stop_a_run() {
    as_both_users(
        "",
        r#"other() { WARDFS_HOME=~/other wardfs -w other "$@"; }
        mkdir ~/mnt; (cd; other create); other mount ~/mnt
        kill -9 "$(other status --json | grep -oP '"daemon_pid":\K\d+')"; await fails ls ~/mnt
        is two wardfs run -- cat b; other unmount ~/mnt"#,
    );
}

#[test]
fn caches_and_harness_state_take_nothing_that_would_run_unconfined() {
    in_project(
        r#"mkdir -p ~/.cargo/{bin,registry/src} ~/.claude ~/.npm; echo '{"own": 1}' > ~/.claude.json
        inside <<'END'
        touch ~/.cargo/registry/{download,src/build.rs} ~/.npm/{download,_npx/tool} ~/.claude/session
        echo planted > ~/.claude.json
        fails touch ~/.cargo/bin/tool; fails touch ~/.cargo/config.toml
        fails touch ~/.claude/settings.json; fails rm ~/.claude/settings.json
        fails touch ~/.claude/hooks/hook; fails mv ~/.claude/hooks ~/.claude/old
END
        ls ~/.cargo/registry/download ~/.npm/download ~/.claude/session
        is "" find ~/.cargo/registry/src ~/.npm/_npx -mindepth 1; is '{"own": 1}' cat ~/.claude.json
        wardfs run -- ls ~/.cargo/registry/src/build.rs"#,
    );
}

#[test]
fn a_harness_keeps_its_linked_settings_and_the_scripts_that_they_name() {
    as_both_users(
        "",
        r#"mkdir -p ~/.claude/{profiles,tools/lib,projects,.git} ~/dotfiles/skills; touch ~/.claude/{line.sh,tools/lib/a.py}
        echo '{"a": "bash ~/.claude/line.sh", "b": "python3 \"$HOME/.claude/tools/lib/a.py\"",
            "c": "Read(~/.claude/projects)"}' > ~/.claude/profiles/work.json
        ln -s profiles/work.json ~/.claude/current; ln -s current ~/.claude/settings.json; ln -s ~/dotfiles/skills ~/.claude
        for _ in 1 2; do inside <<'END'
        cd ~/.claude; has line.sh < settings.json; ls skills/; touch projects/session; test ! -e .config.json
        for name in settings.json current skills profiles .config.json line.sh tools; do fails mv -T $name moved; done
        for name in settings.json .config.json line.sh tools/new .git/config rules/new; do fails touch $name; done
END
        done
        echo '{}' > ~/.claude/.claude.json
        CLAUDE_CONFIG_DIR=~/.claude wardfs run -- sh -c 'echo changed > ~/.claude/.claude.json'
        is '{}' cat ~/.claude/.claude.json"#,
    );
}

#[test]
fn the_configuration_opens_what_it_names_and_no_more() {
    in_project(
        r#"mkdir -p ~/.ssh ~/.aws ~/.npm ~/deep/er; echo key | tee ~/.ssh/id ~/.aws/id; mv ~/project ~/deep/er; cd ~/deep/er/project
        echo 'workspace: {sandbox: {writable: ["~"], readable: [~/.ssh, ~/store, ~/link]}}' > wardfs.yaml
        inside <<'END'
        touch ~/new; is key cat ~/.ssh/id; fails touch ~/.ssh/id; fails cat ~/.aws/id
        test -f ~/store/store.db; fails test -S ~/store/daemon.sock; is "" find ~/store/{runs,sockets} -mindepth 1
        fails mv ~/deep ~/moved; fails mv ~/deep/er ~/deep/moved
        fails touch ~/.cache/wardfs/new; ln -s ~/.aws ~/link
END
        test -f ~/new; fails wardfs run -- cat ~/link/id"#,
    );
}

#[test]
fn strict_has_only_the_system_and_trusted_has_everything() {
    in_project(
        r#"mkdir ~/data; echo given > ~/data/file; echo mine > ~/notes
        echo 'workspace: {sandbox: {mode: strict, readable: [~/data]}}' > wardfs.yaml
        export NETWORK=$(readlink /proc/self/ns/net)
        inside <<'END'
        is given cat ~/data/file; fails touch ~/data/file; fails cat ~/notes; fails touch /new
        fails test $NETWORK = $(readlink /proc/self/ns/net); wardfs status
END
        is "$NETWORK" wardfs run --sandbox workspace -- readlink /proc/self/ns/net
        wardfs run --sandbox trusted -- sh -ec 'echo more >> ~/notes; rm b; test ! -e .env' |& has "no sandbox"
        has more < ~/notes; test -f b"#,
    );
}

#[test]
fn without_namespaces_the_command_does_not_start_and_the_fix_is_named() {
    as_both_users(
        "",
        r#"cat > ~/attempt <<'END'
        echo 0 | tee /proc/sys/user/max_{user,mnt}_namespaces
        wardfs doctor; wardfs run -- touch ~/started; echo "status $?"
END
        for round in first later; do
            unshare -Ur bash ~/attempt &> ~/said
            has "status 125" < ~/said; fails test -e ~/started
            test "$(grep -c 'sysctl user.max_user_namespaces' ~/said)" -ge 2
            wardfs run -- true
        done
        binary=$(type -p wardfs)
        exits 125 env PATH=/nowhere $binary run -- /bin/true 2> ~/said; has "bubblewrap package" < ~/said
        (env PATH=/nowhere $binary doctor || true) | has "bubblewrap package""#,
    );
}
