//! What a report's document holds, whatever its format.

use jiff::SignedDuration;

use super::{Document, Row, Section};
use crate::api::{ChangeStatus, PathChange};
use crate::audit::Outcome;
use crate::story::{Alert, AlertKind, Group, Note, Report, StepReport, Usage};
use crate::text::count;

const NOTE: &[&str] = &["Event", "Time (UTC)", "Type", "Says"];
const GROUP: &[&str] = &["Count", "Cause", "First event", "Example"];
const STEP: &[&str] = &["Step", "Event", "Tool", "Call", "Result", "Time", "Files", "Use"];

pub(super) fn document(report: &Report) -> Document {
    let title = match &report.task_id {
        Some(task) => format!("Task {task} in {}", report.workspace),
        None => format!("Workspace {}", report.workspace),
    };
    let total = |groups: &[Group]| groups.iter().map(|group| group.count).sum::<u64>().to_string();
    let took = report.ended.as_millisecond() - report.began.as_millisecond();
    let facts = [
        ("State", report.state.map(str::to_owned)),
        ("Agents", Some(Vec::from_iter(report.agents.iter().cloned()).join(", "))),
        ("Began", Some(report.began.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())),
        ("Took", Some(duration(took))),
        (
            "Events",
            Some(format!("{}, from {} to {}", report.events, report.first_seq, report.last_seq)),
        ),
        ("Refusals", Some(total(&report.refusals))),
        ("Failures", Some(total(&report.failures))),
        ("Use", Some(usage(&report.usage).join(", ")).filter(|text| !text.is_empty())),
        ("Contract", Some(report.contract.clone().unwrap_or("not checked".into()))),
        ("Drifts", (report.drifts > 0).then(|| report.drifts.to_string())),
    ];
    let section = |name, heading, columns, rows| Section {
        heading,
        columns,
        rows,
        is_cut: report.cut.contains(name),
    };
    let model = |(name, used): (&String, &Usage)| {
        row(false, [vec![name.clone()], vec![usage(used).join(", ")]])
    };
    let changed = |change: &PathChange| {
        row(false, [status(change.status).into(), change.path.to_string()].map(|text| vec![text]))
    };
    let by = |agent: &str| (report.agents.len() > 1).then(|| format!("by {agent}"));
    let note = |it: &Note| note(it, by(&it.agent));
    let step = |it: &StepReport| step(it, by(&it.agent));
    let sections = [
        section(
            "alerts",
            "Alerts",
            &["Event", "Alert", "What happened"][..],
            report.alerts.iter().map(alert).collect(),
        ),
        section("prompts", "Prompts and plans", NOTE, report.prompts.iter().map(note).collect()),
        section("steps", "Steps", STEP, report.steps.iter().map(step).collect()),
        section(
            "changes",
            "Changes",
            &["Change", "Path"],
            report.changes.iter().map(changed).collect(),
        ),
        section("refusals", "Refusals", GROUP, report.refusals.iter().map(group).collect()),
        section("failures", "Failures", GROUP, report.failures.iter().map(group).collect()),
        section("models", "Models", &["Model", "Use"], report.models.iter().map(model).collect()),
        section("notes", "The workspace meanwhile", NOTE, report.notes.iter().map(note).collect()),
        section("corrections", "Corrections", NOTE, report.corrections.iter().map(note).collect()),
    ];
    Document {
        title,
        facts: facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        sections: sections.into_iter().filter(|section| !section.rows.is_empty()).collect(),
    }
}

fn row<const N: usize>(is_trouble: bool, cells: [Vec<String>; N]) -> Row {
    Row { cells: cells.into(), is_trouble }
}

fn duration(millis: i64) -> String {
    format!(
        "{:#}",
        SignedDuration::from_millis(if millis < 10_000 { millis } else { millis / 1000 * 1000 })
    )
}

fn usage(Usage { tokens, cost }: &Usage) -> Vec<String> {
    let cost = (*cost != 0.0).then(|| format!("cost {}", (cost * 1e6).round() / 1e6));
    (*tokens > 0).then(|| count(*tokens, "token")).into_iter().chain(cost).collect()
}

fn status(status: ChangeStatus) -> &'static str {
    match status {
        ChangeStatus::Added => "added",
        ChangeStatus::Deleted => "deleted",
        ChangeStatus::Modified => "modified",
        ChangeStatus::Renamed => "renamed",
    }
}

fn says(note: &Note) -> Vec<String> {
    let corrected = note.corrected.iter().map(|text| format!("corrected: {text}"));
    [note.text.clone()].into_iter().filter(|text| !text.is_empty()).chain(corrected).collect()
}

fn alert(alert: &Alert) -> Row {
    let name = match alert.kind {
        AlertKind::MassDeletion => "Mass deletion",
        AlertKind::RefusalBurst => "Burst of refusals",
        AlertKind::FailingLoop => "Failing call in a loop",
        AlertKind::CostSpike => "Cost spike",
    };
    row(true, [alert.seq.to_string(), name.into(), alert.message.clone()].map(|text| vec![text]))
}

fn note(note: &Note, by: Option<String>) -> Row {
    let time = note.ts.strftime("%H:%M:%S").to_string();
    let kind = [note.kind.clone()].into_iter().chain(by).collect();
    row(false, [vec![note.seq.to_string()], vec![time], kind, says(note)])
}

fn group(Group { cause, count, first }: &Group) -> Row {
    let example = format!("{} {}", first.kind, first.text);
    row(
        false,
        [count.to_string(), cause.clone(), first.seq.to_string(), example].map(|text| vec![text]),
    )
}

fn step(step: &StepReport, by: Option<String>) -> Row {
    let outcome = step.outcome.map_or("no result", Outcome::name).to_owned();
    let changes =
        step.changes.iter().map(|change| format!("{} {}", status(change.status), change.path));
    let counted = [(step.reads, "read"), (step.refusals, "refusal")]
        .into_iter()
        .filter(|(number, _)| *number > 0);
    let files = changes
        .chain(step.changes_cut.then(|| "and more".into()))
        .chain(counted.map(|(n, noun)| count(n, noun)));
    let cells = [
        Vec::from_iter(step.step.map(|number| number.to_string())),
        vec![step.call.seq.to_string()],
        [step.tool.clone()].into_iter().chain(by).collect(),
        says(&step.call),
        [outcome].into_iter().chain(step.result.iter().flat_map(says)).collect(),
        Vec::from_iter(
            step.duration_ms.map(|millis| duration(millis.try_into().unwrap_or(i64::MAX))),
        ),
        files.collect(),
        usage(&step.usage),
    ];
    row(step.outcome != Some(Outcome::Ok) || step.refusals > 0, cells)
}
