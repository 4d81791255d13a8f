use super::{CUT, Document};
use crate::path::Printable;

pub(super) fn render(document: &Document) -> String {
    let mut lines = vec![format!("# {}", escape(&document.title)), String::new()];
    lines.extend(
        document.facts.iter().map(|(name, value)| format!("- **{name}:** {}", escape(value))),
    );
    for section in &document.sections {
        let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let cell = |lines: &Vec<String>| {
            Vec::from_iter(lines.iter().flat_map(|text| text.lines()).map(escape)).join("; ")
        };
        lines.push(format!("\n## {}\n", section.heading));
        lines.push(row(section.columns.iter().map(|&name| name.into()).collect()));
        lines.push(format!("|{}", "---|".repeat(section.columns.len())));
        lines.extend(section.rows.iter().map(|each| row(each.cells.iter().map(cell).collect())));
        lines.extend(section.is_cut.then(|| format!("\n{CUT}")));
    }
    lines.join("\n") + "\n"
}

/// For text that never starts a line.
fn escape(text: &str) -> String {
    let text = Printable(text.as_bytes()).to_string();
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_markup = match c {
            '_' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
            }
            // These would make a link.
            ':' => after.starts_with("//"),
            '.' => before.ends_with("www"),
            _ => "\\`*[]|~#$".contains(c),
        };
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            _ => escaped.extend(is_markup.then_some('\\').into_iter().chain([c])),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_becomes_text() {
        assert_eq!(
            super::escape("![a](http://b) <i>|`c` _d_ e_f\n# &x"),
            r"!\[a\](http\://b) &lt;i&gt;\|\`c\` \_d\_ e_f\\n\# &amp;x"
        );
    }
}
