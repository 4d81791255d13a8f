//! Keeps credentials that were typed on a command line out of the record.

use std::borrow::Cow;
use std::sync::LazyLock;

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
        r"(://[^\x00- /:]*:)[^\x00- /]+(@)".to_owned(),
        r"((?i-u:\bbearer|authorization: *(?:basic|token)) +)[A-Za-z0-9._~+/=-]{8,}".to_owned(),
        format!(r#"({NAME}=|-{NAME}: *|{NAME}": *){VALUE}"#),
        format!(r#"(--[A-Za-z-]*{NAME} +)(?:'[^']*'|"[^"]*"|[^\x00- &;|-][^\x00- &;|]*)"#),
    ];
    rules.iter().map(|rule| Regex::new(rule).expect("the rules are constants")).collect()
});

/// Replaces well-known kinds of token, and the values of secret-sounding names, by `[masked]`.
///
/// Mask before cutting text short, since half a token may no longer be recognised.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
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
