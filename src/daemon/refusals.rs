//! How much an agent may know of why it was refused.

use crate::audit::Payload;
use crate::view::{Class, View};

/// Whether the rule or the reason of a refusal may tell of a hidden file: the path itself, another
/// of its names, one beneath it, or one that is kept from another agent.
pub fn may_betray(refusal: &Payload, view: &View) -> bool {
    let mut standings =
        refusal.paths().flat_map(|path| [false, true].map(|is_dir| view.standing(path, is_dir)));
    let is_its_rule = |standing| refusal.text("rule") == Some(view.rule(standing));
    refusal.path.is_some()
        && match refusal.text("errno") {
            None | Some("EROFS" | "EDQUOT") => false,
            Some("ENOENT") => !standings.any(is_its_rule),
            _ => !standings.any(|it| it.class() != Class::Hidden && is_its_rule(it)),
        }
}
