//! How a contract's verdict is shown.

use super::format::{aligned, count};
use super::output::{self, BOLD, GREEN, Output, PLAIN, RED};
use crate::api::{Finding, Verdict};
use crate::error::{Error, Result};

pub fn print(out: &mut Output, verdict: &Verdict) -> Result<()> {
    verdict.mended().iter().try_for_each(|line| out.line(line))?;
    out.styled(PLAIN, format_args!("{} is ", verdict.workspace))?;
    out.styled(if verdict.is_green() { GREEN } else { RED }, verdict.status)?;
    out.line(format_args!(": {}.", tally(verdict)))?;
    let mut lines = table(&verdict.violations, &verdict.warnings).into_iter();
    lines.next().map(|heading| out.styled_line(BOLD, heading)).transpose()?;
    lines.try_for_each(|line| out.line(line))
}

/// The lines of `wardfs status`.
pub fn fields(verdict: &Verdict) -> Vec<(&'static str, String)> {
    let green = verdict.green.as_ref().map(|id| format!("; last marked green at {id}"));
    let state = format!("{}: {}{}", verdict.status, tally(verdict), green.unwrap_or_default());
    let violations = verdict.violations.iter().map(|finding| ("violation", finding.to_string()));
    [("contract", state)].into_iter().chain(violations).collect()
}

fn tally(verdict: &Verdict) -> String {
    let counts = [(verdict.violations.len(), "violation"), (verdict.warnings.len(), "warning")];
    let found = counts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| count(number as u64, what));
    let checked = match verdict.checked.len() {
        0 if verdict.is_green() => "it has no contract".to_owned(),
        items => format!("{} checked", count(items as u64, "item")),
    };
    Vec::from_iter([checked].into_iter().chain(found)).join(", ")
}

/// The table of an error that a red contract caused, on standard error.
pub fn explain(error: &Error) {
    let findings = |key| error.read_detail::<Vec<Finding>>(key).unwrap_or_default();
    table(&findings("violations"), &findings("warnings"))
        .iter()
        .for_each(|line| output::stderr_line(line));
}

/// What became of the contract during a task, on standard error. If all went well, nothing.
pub fn tell_story(verdict: Option<&Verdict>) {
    let Some(verdict) = verdict else { return };
    let drifts = verdict.drifts.iter().map(|drift| format!("Drift: {drift}"));
    let sentences = drifts.chain(verdict.mended()).map(|sentence| format!("wardfs: {sentence}"));
    sentences.chain(table(&verdict.violations, &[])).for_each(|line| output::stderr_line(&line));
}

fn table(violations: &[Finding], warnings: &[Finding]) -> Vec<String> {
    let rows =
        violations.iter().map(|it| (it, "")).chain(warnings.iter().map(|it| (it, " (warning)")));
    let rows = rows.map(|(Finding { key, expected, found, fix, .. }, mark)| {
        [format!("{key}{mark}"), expected.clone(), found.clone(), fix.clone()]
    });
    aligned(["ITEM", "EXPECTED", "FOUND", "FIX"], rows)
}
