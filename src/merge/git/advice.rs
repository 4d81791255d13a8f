//! The words of a conflict over a ref, with the commands that lead out of it.

use super::branches::kept_name;
use super::refs::{Target, short_name};
use super::repository::Repository;
use crate::merge::Direction;
use crate::path::{Printable, RawPath};

pub fn moved(
    repository: &Repository,
    name: &RawPath,
    [base, ours, theirs]: [Option<&Target>; 3],
    busy: Option<&str>,
) -> String {
    let did = |target: Option<&Target>| match target {
        None => "deletes it".to_owned(),
        Some(target) if base.is_none() => format!("makes it at {target}"),
        Some(target) => format!("moves it to {target}"),
    };
    let [we, they] = repository.direction.sides();
    let clash =
        format!("{we} {}, and {they} {}", busy.map_or(did(ours), String::from), did(theirs));
    let terms = repository.merge.terms;
    let (workspace, branch) = (shell_word(terms.workspace.as_bytes()), Printable(short_name(name)));
    let agents = if repository.direction == Direction::Sync { ours } else { theirs };
    let kept = agents.and_then(Target::id).map(|id| kept_name(name, id));
    let Some(kept) =
        kept.as_ref().and_then(|kept| kept.strip_prefix(b"refs/heads/")).map(Printable)
    else {
        return clash;
    };
    match (repository.direction, terms.root) {
        (Direction::Sync | Direction::Apply, Some(root)) => {
            let git_dir = root.join(repository.git_dir);
            let checkout = shell_word(git_dir.trim_suffix(b"/.git"));
            format!(
                "{clash}. To get the workspace's commits and change no file, run \
                 `wardfs -w {workspace} apply --ours {}`; then, with {branch} checked out, \
                 `git -C {checkout} merge {kept}`",
                shell_word(&git_dir)
            )
        }
        (Direction::Merge, _) => {
            format!("{clash}. With --ours, the fork's commits arrive as the branch {kept}")
        }
        _ => format!("{clash}. Neither --ours nor --theirs loses a commit"),
    }
}

/// One word for a shell, which also cannot steer a terminal.
fn shell_word(bytes: &[u8]) -> String {
    let text = Printable(bytes).to_string();
    if bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(byte)) {
        text
    } else if text.as_bytes() == bytes {
        format!("'{}'", text.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", bytes.escape_ascii())
    }
}
