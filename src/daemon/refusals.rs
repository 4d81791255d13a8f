//! How much an agent may know of why it was refused.

use crate::audit::Payload;
use crate::view::{Class, View};

/// Whether the rule or the reason of a refused change may tell of a hidden file: the path itself,
/// one beneath it, or one that is kept from another agent.
pub fn may_betray(refusal: &Payload, view: &View) -> bool {
    let standings =
        refusal.paths().flat_map(|path| [false, true].map(|is_dir| view.standing(path, is_dir)));
    let mut shown = standings.filter(|standing| standing.class() != Class::Hidden);
    refusal.path.is_some()
        && !matches!(refusal.text("errno"), None | Some("ENOENT" | "EROFS" | "EDQUOT"))
        && !shown.any(|standing| refusal.text("rule") == Some(view.rule(standing)))
}
