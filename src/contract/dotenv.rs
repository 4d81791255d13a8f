//! Reads one value from a dotenv file. Nothing is expanded, so a `$` in a secret stays.

use std::sync::LazyLock;

use regex::Regex;

/// A quoted value may span lines. In a bare one, a comment needs a space before it.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_.-]*)[ \t]*=";
    let value = r#"(?:[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\(?s:.))*)")[ \t]*(?:#.*)?$|(.*))"#;
    Regex::new(&format!("{name}{value}")).expect("it is a constant")
});

fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The last value given to `key`. An error says what is wrong, and never repeats the value.
pub fn value(text: &str, key: &str) -> Result<Option<String>, &'static str> {
    let text = normalised(text);
    let Some(found) = ASSIGNMENT.captures_iter(&text).filter(|found| &found[1] == key).last()
    else {
        return Ok(None);
    };
    let group = |number| found.get(number).map(|group| group.as_str());
    match (group(2), group(3), group(4).unwrap_or_default()) {
        (Some(literal), ..) => Ok(Some(literal.to_owned())),
        (_, Some(escaped), _) => Ok(Some(unescape(escaped))),
        (.., bare) if bare.trim_start().starts_with(['"', '\'', '“', '‘']) => {
            Err("a value whose quotes are not a plain pair")
        }
        (.., bare) => {
            let comment = [" #", "\t#"].iter().filter_map(|start| bare.find(start)).min();
            Ok(Some(bare[..comment.unwrap_or(bare.len())].trim().to_owned()))
        }
    }
}

/// The text of a file that holds a secret and nothing else, as Docker and Kubernetes write them.
pub fn lone_value(text: &str) -> Option<String> {
    let text = normalised(text);
    // The padding of base 64 can look like an assignment of nothing.
    let is_assignment = |found: regex::Captures| {
        found.get(4).is_none_or(|bare| !matches!(bare.as_str().trim(), "" | "="))
            || !found[1].contains(char::is_lowercase)
    };
    let is_dotenv =
        text.trim_start().starts_with('#') || ASSIGNMENT.captures_iter(&text).any(is_assignment);
    (!is_dotenv).then(|| text.trim().to_owned())
}

fn unescape(escaped: &str) -> String {
    let (mut text, mut chars) = (String::new(), escaped.chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            None => text.push(c),
            Some('n') => text.push('\n'),
            Some(quoted @ ('"' | '\\' | '$')) => text.push(quoted),
            Some(other) => text.extend([c, other]),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_however_the_file_is_saved() {
        for (lines, expected) in [
            ("K=a$b#c", "a$b#c"),
            ("export K = a b  # why", "a b"),
            ("K=old\n\n# K=commented\nKK=other\nK=new", "new"),
            ("K='a # \\n'", "a # \\n"),
            ("K=\"a\\n\\\"b\\\" \\d\" # why", "a\n\"b\" \\d"),
            ("K=\"one\ntwo\"\nL='\nK=inside'", "one\ntwo"),
            ("K= # none", ""),
        ] {
            for (start, ending) in [("", "\n"), ("\u{FEFF}", "\r\n"), ("\n \n", "\r")] {
                let text = format!("{start}{}{ending}{ending}", lines.replace('\n', ending));
                assert_eq!(value(&text, "K"), Ok(Some(expected.into())), "{text:?}");
            }
        }
        assert_eq!(value("k=1\nOK=2", "K"), Ok(None));
        assert!(value("K=\"open", "K").is_err());
    }

    #[test]
    fn another_key_s_line_is_no_lone_value() {
        assert_eq!(lone_value("\u{FEFF}c2VjcmV0Cg==\r\n").as_deref(), Some("c2VjcmV0Cg=="));
        for text in ["OTHER=1", "other=1", "OTHER=", "# to be filled in"] {
            assert_eq!(lone_value(text), None, "{text}");
        }
    }
}
