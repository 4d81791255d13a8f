//! Turns a report into a document. Only the two formats' own files know how to escape text.

mod html;
mod markdown;
mod report;

use crate::story::Report;

pub fn markdown(report: &Report) -> String {
    markdown::render(&report::document(report))
}

/// One file, which loads nothing and runs nothing.
pub fn html(report: &Report) -> String {
    html::render(&report::document(report))
}

struct Document {
    title: String,
    facts: Vec<(&'static str, String)>,
    sections: Vec<Section>,
}

struct Section {
    heading: &'static str,
    columns: &'static [&'static str],
    rows: Vec<Row>,
    is_cut: bool,
}

struct Row {
    /// Each cell's lines.
    cells: Vec<Vec<String>>,
    is_trouble: bool,
}

const CUT: &str = "This list is cut short; wardfs log has the rest.";
