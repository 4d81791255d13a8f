//! What a model is told, as far as its agent's view shows it.

use std::collections::BTreeSet;

use crate::api::Verdict;
use crate::audit::Payload;
use crate::daemon::refusals::may_betray;
use crate::path::RawPath;
use crate::view::View;
use crate::workspace::news::News;

const MOST_LISTED: usize = 8;

pub fn red(verdict: &Verdict, is_blocking: bool) -> String {
    let consequence = if is_blocking { "this call was blocked" } else { "tool calls are blocked" };
    let findings = verdict.violations.iter().map(|it| format!("{it}. Fix: {}", it.fix));
    format!(
        "wardfs: the workspace's contract is red, so {consequence}. Stop and tell the user.{}",
        listed(findings.collect())
    )
}

pub fn notice(news: &News, verdict: Option<&Verdict>, view: &View) -> Option<String> {
    let refusals = BTreeSet::from_iter(news.refusals.iter().map(|it| refusal(&it.payload, view)));
    let refused = (!refusals.is_empty()).then(|| {
        let start = "wardfs refused these changes on purpose, so do not work around it:";
        format!("{start}{}", listed(refusals))
    });
    let parts = [refused, reversed(news, view), verdict.map(|verdict| red(verdict, false))];
    Some(Vec::from_iter(parts.into_iter().flatten()).join("\n")).filter(|text| !text.is_empty())
}

fn refusal(payload: &Payload, view: &View) -> String {
    let paths = Vec::from_iter(payload.paths().map(ToString::to_string)).join(" -> ");
    let rule = payload.text("rule").unwrap_or_default();
    match (payload.text("approval"), payload.text("reason")) {
        (Some(id), _) => {
            format!("{paths} needs approval. Ask the user to run `wardfs approve {id}`, then retry")
        }
        _ if may_betray(payload, view) => format!("{paths} is protected"),
        (_, Some(reason)) => format!("{paths}: {reason} (rule `{rule}`)"),
        _ => format!("{paths} (rule `{rule}`)"),
    }
}

fn reversed(news: &News, view: &View) -> Option<String> {
    const ADVICE: &str = "since you last looked. Read them again before you rely on them";
    if news.reversals.iter().any(|reversal| reversal.paths.is_empty()) {
        return Some(format!("wardfs: the workspace's files were rolled back {ADVICE}."));
    }
    let is_visible = |path: &&RawPath| view.shows(path);
    let paths = news.reversals.iter().flat_map(|reversal| &reversal.paths).filter(is_visible);
    let paths = BTreeSet::from_iter(paths.map(ToString::to_string));
    (!paths.is_empty())
        .then(|| format!("wardfs: these files were rolled back {ADVICE}:{}", listed(paths)))
}

fn listed(items: BTreeSet<String>) -> String {
    let more = (items.len() > MOST_LISTED).then(|| format!("{} more", items.len() - MOST_LISTED));
    items.into_iter().take(MOST_LISTED).chain(more).map(|item| format!("\n- {item}")).collect()
}
