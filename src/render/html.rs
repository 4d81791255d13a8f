use super::{CUT, Document, Row, Section};
use crate::escape::markup;

pub(super) fn render(document: &Document) -> String {
    let (title, style) = (markup(&document.title), include_str!("report.css"));
    let fact = |(name, value): &(&str, String)| {
        format!("<div><dt>{name}</dt><dd>{}</dd></div>\n", markup(value))
    };
    let facts = String::from_iter(document.facts.iter().map(fact));
    let sections = String::from_iter(document.sections.iter().map(section));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
<dl>
{facts}</dl>
{sections}</body>
</html>
"#
    )
}

fn section(Section { heading, columns, rows, is_cut }: &Section) -> String {
    let columns = String::from_iter(columns.iter().map(|name| format!("<th>{name}</th>")));
    let rows = String::from_iter(rows.iter().map(row));
    let cut = if *is_cut { format!("<p>{CUT}</p>\n") } else { String::new() };
    format!(
        "<h2>{heading}</h2>\n<table>\n<thead><tr>{columns}</tr></thead>\n<tbody>\n{rows}</tbody>\n</table>\n{cut}"
    )
}

fn row(Row { cells, is_trouble }: &Row) -> String {
    let cell = |lines: &Vec<String>| {
        let lines = lines.iter().flat_map(|text| text.lines()).map(markup);
        format!("<td>{}</td>", Vec::from_iter(lines).join("<br>"))
    };
    let class = if *is_trouble { r#" class="trouble""# } else { "" };
    format!("<tr{class}>{}</tr>\n", String::from_iter(cells.iter().map(cell)))
}
