//! Each way to install gives a program that does the README's main job outside the checkout.
//!
//! The ignored tests compile wardfs, so `scripts/test` runs them on their own. They share the
//! dependencies that are built already, and leave the other tests' binary alone.

use std::path::Path;
use std::process::Command;

use crate::docs::{PROJECT, run_page};
use crate::harness::{Sandbox, names};

const BINARY: &str = env!("CARGO_BIN_EXE_wardfs");

/// Runs a script in the checkout, with the caller's toolchain and an empty directory `$OUT`, then
/// the README with the program that it has put in `$OUT/usr/bin`.
fn installs(script: &str) -> tempfile::TempDir {
    let out = tempfile::tempdir().unwrap();
    let target = Path::new(BINARY).ancestors().nth(2).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", script]).current_dir(PROJECT).env("OUT", out.path());
    shell.env("CARGO_BUILD_BUILD_DIR", target).env("CARGO_TARGET_DIR", target.join("install-test"));
    // With some of the variables that cargo gives a test, build scripts would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            shell.env_remove(name);
        }
    }
    let ended = shell.output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    let bin = out.path().join("usr/bin");
    assert!(bin.join("wardfs").is_file());
    run_page(Path::new("README.md"), &bin);
    out
}

#[test]
#[ignore = "compiles wardfs"]
fn cargo_installs_from_the_checkout() {
    installs(r#"cargo install --debug --locked --root "$OUT/usr" --path ."#);
}

#[test]
#[ignore = "compiles wardfs"]
fn cargo_installs_from_a_git_url() {
    // The repository has what a commit of the working tree would. A profile of its own keeps this
    // build from taking the place of the checkout's.
    installs(
        r#"trap 'rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/*/wardfs-install-test-*' EXIT
        repository=$OUT/wardfs-install-test
        git init -q --bare "$repository"
        commit=(git --git-dir "$repository" --work-tree . -c user.name=test -c user.email=test@example.invalid)
        "${commit[@]}" add --all
        "${commit[@]}" commit -qm test --no-gpg-sign --no-verify
        cargo install --debug --locked --root "$OUT/usr" --git "file://$repository" wardfs \
            --config profile.dev.package.wardfs.debug=false"#,
    );
}

#[test]
#[ignore = "compiles wardfs"]
fn the_deb_is_complete() {
    let unpacked = installs(
        r#"scripts/package --debug deb
        dpkg-deb --raw-extract "$CARGO_TARGET_DIR"/packages/wardfs_*.deb "$OUT""#,
    );
    Sandbox::new().sh_in(
        unpacked.path(),
        r#"md5sum --quiet --check DEBIAN/md5sums
        grep -q '^Depends: libc6 .*bubblewrap, fuse3' DEBIAN/control
        grep -qx "Version: $(usr/bin/wardfs --version | cut -d ' ' -f 2)" DEBIAN/control
        cd usr/share
        zgrep -q dry man/man1/wardfs-apply.1.gz
        zgrep -q '^==== fuser ' doc/wardfs/crate-licences.gz
        ls bash-completion/completions/wardfs zsh/vendor-completions/_wardfs fish/*/wardfs.fish
        for unit in ../lib/systemd/{user/wardfs,system/wardfs@}.service; do
            grep -qx 'ExecStart=/usr/bin/wardfs serve' "$unit"
        done"#,
    );
}

#[test]
#[ignore = "compiles wardfs"]
fn the_wheel_has_the_program_and_the_python_package() {
    installs(
        r#"scripts/package --debug wheel
        python3 -m venv "$OUT/usr"
        "$OUT/usr/bin/pip" install --no-index "$CARGO_TARGET_DIR"/packages/wardfs-*.whl
        "$OUT/usr/bin/python" -I -c 'from wardfs import Client'"#,
    );
}

#[test]
fn completions_offer_the_public_commands_and_their_flags() {
    let ward = Sandbox::new();
    let offers = ward.sh_in(
        &ward.root,
        r#"source <(wardfs completions bash)
        offer() {
            COMP_WORDS=(wardfs "$@") COMP_CWORD=$#
            _wardfs wardfs "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}" || true
            echo "${COMPREPLY[@]}"
        }
        offer sna; offer apply --dr; offer log --wor; offer superv"#,
    );
    assert_eq!(offers, "snapshot snapshots\n--dry-run\n--workspace\n\n");
    let script: serde_json::Value = ward.json(&["completions", "zsh"]);
    assert_eq!(script["script"], ward.run(&["completions", "zsh"]));
    ward.try_run(&["completions", "csh"]).exits(2);
}

#[test]
fn each_public_command_has_a_manual_page() {
    let ward = Sandbox::new();
    ward.run(&["man-pages", "man/man1"]);
    let pages = names(ward.root.join("man/man1"));
    for command in wardfs::cli::definition().get_subcommands() {
        let page = format!("wardfs-{}.1", command.get_name());
        assert_eq!(pages.contains(&page), !command.is_hide_set(), "{page}");
    }
    ward.try_run(&["man-pages", "man/man1/wardfs.1"]).exits(3);
}

#[test]
fn a_daemon_still_checks_contracts_once_its_program_is_replaced() {
    let ward = Sandbox::new();
    ward.sh_in(
        &ward.root,
        r#"upgrade() { install -D "$(command -v wardfs)" ../bin/wardfs; }
        echo 'workspace: {required-toolchains: [{name: git, version: ">= 1"}]}' > wardfs.yaml
        upgrade
        ../bin/wardfs create
        ../bin/wardfs mount "$MNT"
        upgrade
        ../bin/wardfs check"#,
    );
}
