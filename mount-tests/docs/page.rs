//! The examples of one Markdown page.

use regex::Regex;

/// The first line of a block that cannot run in a test, as in `# Needs systemd`.
const MARKER: &str = "# Needs ";

pub struct Block {
    pub language: String,
    pub text: String,
}

pub struct Example {
    pub command: String,
    /// The lines beneath it in a `console` block.
    pub shown: String,
}

pub fn blocks(page: &str) -> Vec<Block> {
    let fenced = Regex::new(r"(?ms)^ *```([[:word:]]*)\n(.*?)^ *```$").unwrap();
    let block = |found: regex::Captures| Block { language: found[1].into(), text: found[2].into() };
    fenced.captures_iter(page).map(block).collect()
}

impl Block {
    pub fn is_marked(&self) -> bool {
        self.text.starts_with(MARKER)
    }

    pub fn examples(&self) -> Vec<Example> {
        let prompt = match self.language.as_str() {
            "sh" | "bash" | "shell" => "",
            "console" => "$ ",
            _ => return Vec::new(),
        };
        let mut examples: Vec<Example> = Vec::new();
        for line in self.text.lines() {
            match (examples.last_mut(), line.strip_prefix(prompt)) {
                (Some(last), _) if is_unfinished(&last.command) => {
                    last.command += &format!("\n{line}");
                }
                (_, Some(command)) if command.is_empty() || command.starts_with('#') => {}
                (_, Some(command)) => {
                    examples.push(Example { command: command.into(), shown: String::new() });
                }
                (Some(last), None) => last.shown += &format!("{line}\n"),
                (None, None) => assert!(self.is_marked(), "output without a command: {line}"),
            }
        }
        examples
    }
}

fn is_unfinished(command: &str) -> bool {
    let here_document = Regex::new(r#"<< ?['"]?([[:word:]]+)"#).unwrap().captures(command);
    command.ends_with(['\\', '|'])
        || here_document.is_some_and(|found| !command.ends_with(&format!("\n{}", &found[1])))
}

impl Example {
    /// Whether `output` is what the page shows, if it shows anything. Spacing, numbers and hashes
    /// may differ, and `…` stands for any text.
    pub fn shows(&self, output: &str) -> bool {
        let number = Regex::new(r"(?-u)\b[0-9a-f]{8,}\b|[0-9]+").unwrap();
        let level = |text: &str| {
            let words: Vec<_> = text.split_whitespace().collect();
            number.replace_all(&words.join(" "), "0").into_owned()
        };
        let parts: Vec<_> = level(&self.shown).split('…').map(regex::escape).collect();
        let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
        self.shown.is_empty() || pattern.is_match(&level(output))
    }
}

/// The words of each `wardfs` command in a line of shell.
pub fn wardfs_commands(shell: &str) -> Vec<Vec<String>> {
    let call =
        r#"(?m)(?:^|[(|&;]) *(?:[[:word:]]+=[^ \n]* +)*(wardfs (?:'[^']*'|"[^"]*"|[^|&;)<>\n])*)"#;
    let words = |found: regex::Captures| shlex::split(&found[1]).expect(shell);
    Regex::new(call).unwrap().captures_iter(&shell.replace("\\\n", " ")).map(words).collect()
}

#[test]
fn commands_and_their_output_are_told_apart() {
    let page = "```console\n$ a \\\n  b\n12 files …\n$ c <<'END'\n$ d\nEND\n```\n```json\n{}\n```";
    let examples: Vec<_> = blocks(page).iter().flat_map(Block::examples).collect();
    let commands: Vec<_> = examples.iter().map(|example| example.command.as_str()).collect();
    assert_eq!(commands, ["a \\\n  b", "c <<'END'\n$ d\nEND"]);
    assert!(examples[0].shows("3   files changed\n"));
    assert!(!examples[0].shows("no files changed\n") && !examples[0].shows(""));
    let random = Example { command: String::new(), shown: "sed… sha256:4c1e07b2a9d3".into() };
    assert!(random.shows("sed0c7yQZ sha256:dfdaabefabff"));
    assert_eq!(
        wardfs_commands("x=$(wardfs log \\\n --since '1 | 2' | jq); wardfs gc # now"),
        [vec!["wardfs", "log", "--since", "1 | 2"], vec!["wardfs", "gc"]]
    );
}
