//! Questions for git about the user's root. Nothing here runs a hook or a configured program.

mod checkout;

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};

pub use self::checkout::{OutsideRepository, check_confinable, checkout_top};
use crate::path::{RawPath, Subtrees};

/// Git tries each on every file, so for more it is asked to list all.
const MOST_PATHSPECS: usize = 256;

/// Git without the environment and configuration of the user or the system.
pub fn command() -> Command {
    let mut git = Command::new("git");
    git.env_clear().envs(crate::mounts::unconfined_path().map(|path| ("PATH", path)));
    git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")]);
    git.envs([("GIT_COMMITTER_NAME", "wardfs"), ("GIT_COMMITTER_EMAIL", "wardfs")]);
    git.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*"]);
    git
}

/// Each value of `core.hooksPath` that the user's own git finds in the root, wherever it is set.
pub fn hooks_paths(root: &RawPath) -> Vec<RawPath> {
    let mut git = command();
    for name in ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"] {
        git.env_remove(name).envs(std::env::var_os(name).map(|value| (name, value)));
    }
    git.args(["config", "-z", "--type=path", "--get-all", "core.hooksPath"]);
    list(git.current_dir(root.as_path()))
}

/// What a command prints with `-z`; nothing if it fails.
fn list(git: &mut Command) -> Vec<RawPath> {
    let listed = git.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let names = listed.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| RawPath(name.to_vec())).collect()
}

/// The files at or beneath `paths` that git tracks, in the root's repository or one nested in it.
/// Without git, or outside a repository, there are none.
pub fn tracked(root: &RawPath, paths: &[RawPath]) -> BTreeSet<RawPath> {
    let mut by_repository = BTreeMap::<RawPath, Vec<_>>::new();
    for path in paths.iter().map(RawPath::as_path) {
        let is_repository = |dir: &&std::path::Path| root.as_path().join(dir).join(".git").exists();
        let repository = path.ancestors().skip(1).find(is_repository).unwrap_or("".as_ref());
        by_repository.entry(repository.into()).or_default().extend(path.strip_prefix(repository));
    }
    let (mut tracked, wanted) = (BTreeSet::new(), Subtrees::new(paths));
    for (repository, paths) in &by_repository {
        let mut git = command();
        git.args(["--literal-pathspecs", "ls-files", "-z", "--"])
            .args(if paths.len() <= MOST_PATHSPECS { &paths[..] } else { &[] })
            .current_dir(root.as_path().join(repository.as_path()));
        let names = list(&mut git).into_iter().map(|name| repository.join(&name));
        tracked.extend(names.filter(|path| paths.len() <= MOST_PATHSPECS || wanted.contain(path)));
    }
    tracked
}
