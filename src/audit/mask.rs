//! Keeps credentials that were typed on a command line out of the record.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::LazyLock;

use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

/// Tokens that their shape gives away.
const SHAPES: [&str; 10] = [
    r"gh[pousr]_[A-Za-z0-9]{20,}",                // GitHub
    r"(?:github_pat_|glpat-)[A-Za-z0-9_-]{20,}",  // GitHub, GitLab
    r"sk-[A-Za-z0-9_-]{20,}",                     // OpenAI, Anthropic
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",      // Stripe
    r"(?:AKIA|ASIA)[A-Z0-9]{16,}",                // AWS
    r"(?:xox[a-z]|xapp)-[A-Za-z0-9-]{10,}",       // Slack
    r"(?:AIza|ya29\.|GOCSPX-)[A-Za-z0-9_-]{20,}", // Google
    r"(?:npm|hf)_[A-Za-z0-9]{30,}",               // npm, Hugging Face
    r"pypi-AgE[A-Za-z0-9_-]{20,}",                // PyPI
    r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_.-]*",  // JWT
];

/// How the name of an option, variable or header that holds a secret ends.
const NAME: &str =
    r"(?i-u:passw(?:or)?d|passphrase|secret|token|(?:api|access|secret|private)[_-]?key)";

/// Quoted, or up to the end of a shell word.
const VALUE: &str = r#"(?:'[^' ][^']*'|"[^" ][^"]*"|['"]?[^\x00- '"&;|]+)"#;

/// Each match becomes its first group, the mask, and its second group.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let rules = [
        format!(r"(?-u:\b)(?:{})", SHAPES.join("|")),
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[A-Za-z0-9+/=\\\r\n ]+".to_owned(),
        r"(://[^\x00- /:]*:)[^\x00- /]+(@)".to_owned(),
        r"((?i-u:\bbearer|authorization: *(?:basic|token)) +)[A-Za-z0-9._~+/=-]{8,}".to_owned(),
        format!(r#"({NAME}=|-{NAME}: *|{NAME}": *){VALUE}"#),
        format!(r#"(--[A-Za-z-]*{NAME} +)(?:'[^']*'|"[^"]*"|[^\x00- &;|-][^\x00- &;|]*)"#),
    ];
    rules.iter().map(|rule| Regex::new(rule).expect("the rules are constants")).collect()
});

/// Masking a shorter value would blank ordinary words and numbers.
const SHORTEST_PINNED: usize = 4;
const MOST_PINNED: usize = 4096;
const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The most recently named first. They are only ever in memory.
static PINNED: RwLock<VecDeque<String>> = RwLock::new(VecDeque::new());

/// Has this process mask a pinned secret, also as a URL or a JSON string would spell it, and as
/// the words that a shell would split it into.
pub fn mask_from_now_on(value: &str) {
    let json = serde_json::Value::from(value.trim()).to_string();
    let in_url = utf8_percent_encode(value.trim(), ESCAPED_IN_URLS).to_string();
    let as_words = Vec::from_iter(value.split_whitespace()).join(" ");
    let mut pinned = PINNED.write();
    for spelling in [value.trim(), &json[1..json.len() - 1], &in_url, &as_words] {
        pinned.retain(|known| known != spelling);
        pinned.push_front(spelling.to_owned());
    }
    pinned.retain(|known| known.len() >= SHORTEST_PINNED);
    pinned.truncate(MOST_PINNED);
}

/// Whether a name, which cannot be masked, holds a pinned value too long to be a word such as `prod`.
pub fn holds_pinned(name: &str) -> bool {
    PINNED.read().iter().any(|value| value.len() >= 3 * SHORTEST_PINNED && name.contains(value))
}

/// Masks pinned secrets alone. Where they overlap, all of each is covered. So is the start of one at
/// the end of a text, which may have been cut there.
pub fn mask_pinned(text: &str) -> Cow<'_, str> {
    let mut spans = Vec::new();
    for value in PINNED.read().iter() {
        spans.extend(text.match_indices(value).map(|(at, _)| at..at + value.len()));
        let start = &value[..value.floor_char_boundary(4 * SHORTEST_PINNED)];
        let cut = text.rfind(start).filter(|&at| value.starts_with(&text[at..]));
        spans.extend(cut.map(|at| at..text.len()));
    }
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    spans.sort_unstable_by_key(|span| span.start);
    let (mut masked, mut done) = (String::new(), 0);
    for span in spans {
        if span.start >= done {
            masked.extend([&text[done..span.start], "[masked]"]);
        }
        done = done.max(span.end);
    }
    (masked + &text[done..]).into()
}

/// Replaces pinned secrets, well-known kinds of token, and the values of secret-sounding names, by
/// `[masked]`.
///
/// Mask before cutting text short, since half a token may no longer be recognised.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut text = mask_pinned(text);
    for rule in RULES.iter() {
        if rule.is_match(&text) {
            text = rule.replace_all(&text, "${1}[masked]${2}").into_owned().into();
        }
    }
    text
}

/// Whether a JSON member of this name holds a secret.
pub(super) fn names_secret(key: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("(?:{NAME}|(?i-u:authorization))$")).expect("it is a constant")
    });
    KEY.is_match(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_masked_by_shape() {
        let prefixes = "ghp_ github_pat_ glpat- sk-proj- sk-ant-api03- sk_live_ AKIA xoxb- AIza \
                        ya29. npm_ hf_ pypi-AgE eyJhbGciOiJ9.eyJzdWIi.";
        for prefix in prefixes.split(' ') {
            let command = format!("tool 文 {prefix}{} next", "A1".repeat(18));
            assert_eq!(mask(&command), "tool 文 [masked] next", "{prefix}");
        }
    }

    #[test]
    fn values_are_masked_by_what_precedes_them() {
        for (command, masked) in [
            ("git clone https://me:p@ss@host/a@b", "git clone https://me:[masked]@host/a@b"),
            (
                "-----BEGIN EC PRIVATE KEY-----\nMHc+\n-----END",
                "-----BEGIN EC PRIVATE KEY-----[masked]-----END",
            ),
            ("redis://:pw@host", "redis://:[masked]@host"),
            ("-H 'Authorization: Bearer abc.def-123' u", "-H 'Authorization: Bearer [masked]' u"),
            ("-H authorization: Basic dXNlcjpwdw==", "-H authorization: Basic [masked]"),
            ("-H 'X-Api-Key: abc' u", "-H 'X-Api-Key: [masked]' u"),
            ("db --password=密码 -v", "db --password=[masked] -v"),
            ("db --db-password 'a b' -v", "db --db-password [masked] -v"),
            (
                "GH_TOKEN=abc; SECRET_KEY=\"a b\" make",
                "GH_TOKEN=[masked]; SECRET_KEY=[masked] make",
            ),
            ("get /x?access_token=abc&page=2", "get /x?access_token=[masked]&page=2"),
            (r#"-d {"password": "abc"}"#, r#"-d {"password": [masked]}"#),
        ] {
            assert_eq!(mask(command), masked);
        }
    }

    #[test]
    fn pinned_values_are_masked_whole_in_each_spelling() {
        ["q7/\"zebra-crossing-0123456789", "0123456789-okapi", "no"]
            .into_iter()
            .for_each(mask_from_now_on);
        for (text, masked) in [
            ("a q7/\"zebra-crossing-0123456789-okapi b", "a [masked] b"),
            ("/?q=q7%2F%22zebra-crossing-0123456789&no", "/?q=[masked]&no"),
            (r#"["q7/\"zebra-crossing-0123456789"]"#, r#"["[masked]"]"#),
            ("cut at q7/\"zebra-crossing-01", "cut at [masked]"),
        ] {
            assert_eq!(mask(text), masked);
        }
    }

    #[test]
    fn ordinary_commands_are_left_alone() {
        for command in [
            "llm --max-tokens=100 --tokenizer gpt",
            "psql --password --host db",
            "grep -r token src/task-runner-with-a-very-long-name.rs",
            "curl http://localhost:8080/@me",
            "grep 'token=' src",
        ] {
            assert_eq!(mask(command), command);
        }
    }
}
