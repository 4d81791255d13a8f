//! Unmodified tools work in a real repository as they do in a plain directory. None uses a network.

use crate::harness::{Sandbox, Tree, VARIED};

/// A mounted clone of this project, or a new repository of its sources if it came without one.
fn repository() -> Sandbox {
    let project = env!("CARGO_MANIFEST_DIR");
    Sandbox::mounted(&format!(
        r#"project='{project}'
        if [[ -e $project/.git ]]; then
            git config --global safe.directory '*'
            git clone -q --no-local --depth 50 "file://$project" .
        else
            cp -r "$project"/{{src,docs,Cargo.toml}} .
            git init -q; git add .; git commit -qm import
        fi"#
    ))
}

/// Runs a script in the mount and then in the root, and returns the output that both give.
#[track_caller]
fn on_both(ward: &Sandbox, script: &str) -> String {
    let mounted = ward.sh(script);
    assert_eq!(mounted, ward.sh_in(&ward.root, script), "the mount, then a plain directory");
    mounted
}

#[test]
fn git_commits_stashes_rebases_and_collects() {
    let ward = repository();
    let history = on_both(
        &ward,
        r#"export GIT_{AUTHOR,COMMITTER}_DATE='2020-01-01T00:00:00Z'
        test -z "$(git status --porcelain)"
        git switch -qc trunk
        git switch -qc topic
        echo '// topic' >> src/lib.rs; git mv docs manual; git commit -qam topic
        git switch -q trunk
        chmod +x src/main.rs; ln -s src/main.rs entry; git add .; git commit -qm trunk
        git switch -q topic
        echo '# unfinished' >> Cargo.toml; echo new > untracked
        git stash -qu; test ! -e untracked
        git rebase -q trunk
        git stash pop -q
        git gc -q --prune=now
        git fsck --full --strict --no-dangling
        git rev-parse HEAD; git log -2 --format=%s; git status --porcelain"#,
    );
    assert!(history.ends_with("\ntopic\ntrunk\n M Cargo.toml\n?? untracked\n"), "{history}");
    ward.remount();
    on_both(&ward, "git fsck --full --no-dangling; git status --porcelain");
    let files = |dir| Tree::of(dir).without(".git").without_times();
    files(&ward.mnt).assert_eq(&files(&ward.root));
    ward.assert_sound();
}

#[test]
fn cargo_rebuilds_only_what_changed() {
    let ward = repository();
    let build = r#"cd app; cargo build --offline 2>&1 | awk '/Compiling/ { print $2 } /^error/'
        target/debug/app"#;
    on_both(
        &ward,
        r#"mkdir -p app/{src,words/src}; cd app
        package() { printf '[package]\nname = "%s"\nedition = "2021"\n' "$1"; }
        package words > words/Cargo.toml
        { package app; printf '[workspace]\n[dependencies]\nwords.path = "words"\n'; } > Cargo.toml
        echo 'pub fn word() -> String { "one".into() }' > words/src/lib.rs
        echo 'fn main() { println!("{}", words::word()) }' > src/main.rs"#,
    );
    assert_eq!(on_both(&ward, build), "words\napp\none\n");
    assert_eq!(on_both(&ward, build), "one\n");
    ward.snapshot("built");
    on_both(&ward, "sed -i 's/{}/{}!/' app/src/main.rs");
    assert_eq!(on_both(&ward, build), "app\none!\n");
    ward.remount();
    assert_eq!(ward.sh(build), "one!\n");
    ward.run(&["rollback", "built"]);
    assert_eq!(ward.sh(build), "one\n", "a rollback keeps sources older than their outputs");
}

#[test]
fn npm_installs_tarballs_and_local_packages() {
    let ward = repository();
    ward.sh_in(
        &ward.mkdir("package"),
        r#"echo '{"name": "greet", "version": "1.0.0", "bin": "cli.js"}' > package.json
        printf '#!/usr/bin/env node\nconsole.log(require("./lib/200"))\n' > cli.js
        mkdir lib; for n in {1..200}; do echo "module.exports = 'hello $n'" > lib/$n.js; done
        tar -C .. -czf ../greet.tgz package"#,
    );
    let said = on_both(
        &ward,
        r#"export npm_config_{offline=true,audit=false,fund=false,update_notifier=false}
        mkdir -p web/local; cd web
        echo '{"name": "web"}' > package.json
        echo '{"name": "local", "version": "1.0.0"}' > local/package.json
        echo 'console.log("linked")' > local/index.js
        npm install --silent "$SANDBOX/greet.tgz" ./local
        npm ci --silent
        node_modules/.bin/greet; node -e 'require("local")'"#,
    );
    assert_eq!(said, "hello 200\nlinked\n");
    let installed = |dir: &std::path::Path| Tree::of(dir.join("web")).without_times();
    installed(&ward.mnt).assert_eq(&installed(&ward.root));
}

#[test]
fn a_python_environment_installs_runs_and_uninstalls_a_wheel() {
    let ward = repository();
    ward.sh_in(
        &ward.mkdir("wheel"),
        r#"info=greet-1.0.dist-info; mkdir $info; touch $info/RECORD
        echo 'def main(): print("hello")' > greet.py
        printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' > $info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
        printf '[console_scripts]\ngreet = greet:main\n' > $info/entry_points.txt
        python3 -m zipfile -c ../greet-1.0-py3-none-any.whl *"#,
    );
    let said = on_both(
        &ward,
        r#"export PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1
        python3 -m venv .venv
        .venv/bin/pip install -q "$SANDBOX"/*.whl
        .venv/bin/greet
        .venv/bin/pip uninstall -qy greet
        fails .venv/bin/python -c 'import greet'
        find .venv -printf '%p %y %m\n' | sort"#,
    );
    assert!(said.starts_with("hello\n.venv d 755\n"), "{said}");
}

#[test]
fn sqlite_in_wal_mode_takes_writes_from_two_processes() {
    let ward = repository();
    let counted = on_both(
        &ward,
        r#"sql() { sqlite3 -bail -cmd '.timeout 60000' data.db "$@"; }
        sql 'PRAGMA journal_mode = WAL; CREATE TABLE counts (n INTEGER UNIQUE, padding)'
        count() {
            for _ in {1..150}; do
                echo 'INSERT INTO counts SELECT count(*) + 1, randomblob(3000) FROM counts;'
            done | sql
        }
        count & other=$!
        count; wait $other
        sql 'SELECT count(*), max(n) FROM counts'"#,
    );
    assert_eq!(counted, "wal\n300|300\n");
    ward.remount();
    let check = "sqlite3 data.db 'PRAGMA integrity_check; SELECT count(*) FROM counts'";
    assert_eq!(ward.sh(check), "ok\n300\n");
}

#[test]
fn tar_carries_a_tree_in_and_out() {
    assert_copies_exactly(
        r#"tar -C "$1" -c --format=posix --xattrs --sparse . | tar -C "$2" -xp --xattrs"#,
    );
}

#[test]
fn rsync_carries_a_tree_in_and_out() {
    assert_copies_exactly(
        r#"rsync -aHXS --modify-window=-1 "$1/" "$2"
        test -z "$(rsync -aHXS --checksum --itemize-changes "$1/" "$2")""#,
    );
}

fn assert_copies_exactly(copy: &str) {
    let ward = repository();
    ward.sh_in(&ward.root, &format!("mkdir varied; cd varied; {VARIED}"));
    let out = ward.mkdir("out");
    ward.sh(&format!(r#"copy() {{ {copy}; }}; mkdir in; copy "$ROOT" in; copy in "$SANDBOX/out""#));
    let original = Tree::of(&ward.root);
    Tree::of(ward.path("in")).assert_eq(&original);
    Tree::of(out).assert_eq(&original);
}
