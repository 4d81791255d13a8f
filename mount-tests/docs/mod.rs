//! The examples in the README, in `docs/` and in `--help`.
//!
//! Each page's commands run in order in one shell, in a fresh project. Where they take something
//! for granted, such as an agent's earlier work, `scenes/PAGE.bash` provides it: see `stage.bash`.

mod page;

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use clap::error::ErrorKind;
use regex::Regex;

use self::page::{Block, blocks, wardfs_commands};
use crate::harness::{Sandbox, names};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<PathBuf> {
    let manual = names(Path::new(PROJECT).join("docs")).into_iter();
    let manual = manual.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}"));
    manual.chain(["README.md".into()]).map(PathBuf::from).collect()
}

fn read(page: &Path) -> String {
    fs::read_to_string(Path::new(PROJECT).join(page)).unwrap()
}

/// Runs a page's examples with the `wardfs` that is in `bin`.
pub fn run_page(page: &Path, bin: &Path) {
    let quote = |text: &str| shlex::try_quote(text).unwrap().into_owned();
    let mut script = String::new();
    let mut examples = Vec::new();
    for block in blocks(&read(page)).iter().filter(|block| !block.is_marked()) {
        if block.language == "yaml" {
            script += &format!("yaml={}\n", quote(&block.text));
        }
        for example in block.examples() {
            let fails = example.shown.starts_with("error:");
            script += &format!("example {} {fails} {}\n", examples.len(), quote(&example.command));
            examples.push(example);
        }
    }
    if examples.is_empty() {
        return;
    }

    let ward = Sandbox::new();
    let (project, bin) = (quote(PROJECT), quote(bin.to_str().unwrap()));
    let scene = page.file_stem().unwrap().display();
    let stage = format!("source {project}/mount-tests/docs/stage.bash {project} {bin} {scene}");
    ward.sh_in(&ward.dir, &format!("{stage}\n{script}after"));
    for (number, example) in examples.iter().enumerate() {
        let output = fs::read_to_string(ward.dir.join(format!("output/{number}"))).unwrap();
        let (command, shown) = (&example.command, &example.shown);
        assert!(example.shows(&output), "`{command}` printed\n{output}\nand not\n{shown}");
    }
}

/// `PAGE=teams` picks one page.
#[test]
fn every_pages_commands_run_and_print_what_it_shows() {
    let bin = Path::new(env!("CARGO_BIN_EXE_wardfs")).parent().unwrap();
    let mut pages = pages();
    if let Some(wanted) = env::var_os("PAGE") {
        pages.retain(|page| page.file_stem() == Some(&wanted));
        assert!(!pages.is_empty(), "there is no page {wanted:?}");
    }
    pages.retain(|page| {
        let (thread, page) =
            (thread::Builder::new().name(page.display().to_string()), page.clone());
        thread.spawn(move || run_page(&page, bin)).unwrap().join().is_err()
    });
    assert!(pages.is_empty(), "examples failed in {pages:?}");
}

#[test]
fn every_configuration_loads() {
    let root = Regex::new(r"root: \./([[:word:]/-]+)").unwrap();
    for page in pages() {
        let is_ours = |block: &Block| block.language == "yaml" && !block.is_marked();
        for block in blocks(&read(&page)).into_iter().filter(is_ours) {
            let dir = tempfile::tempdir().unwrap();
            for found in root.captures_iter(&block.text) {
                fs::create_dir_all(dir.path().join(&found[1])).unwrap();
            }
            let file = dir.path().join("wardfs.yaml");
            fs::write(&file, &block.text).unwrap();
            let loaded = wardfs::config::load(&file).unwrap_or_else(|e| panic!("{page:?}: {e}"));
            assert!(!loaded.workspaces.is_empty(), "{page:?}");
        }
    }
}

/// Why the command line is refused, unless that is one of the `excused` kinds.
fn refusal(words: Vec<String>, excused: &[ErrorKind]) -> Option<String> {
    let error = wardfs::cli::definition().try_get_matches_from(&words).err()?;
    (error.use_stderr() && !excused.contains(&error.kind()))
        .then(|| format!("{}\n{error}", words.join(" ")))
}

#[test]
fn every_command_line_parses_even_where_it_cannot_run() {
    let examples = pages().into_iter().flat_map(|page| blocks(&read(&page)));
    let mut lines: Vec<_> = examples.flat_map(|it| it.examples()).map(|it| it.command).collect();

    let mut commands = vec![wardfs::cli::definition()];
    commands[0].build();
    // In the help, two spaces set an explanation apart.
    let in_help = Regex::new(r"(?m)^  ([^ \n]+(?: [^ \n]+)*)").unwrap();
    while let Some(command) = commands.pop() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        lines.extend(in_help.captures_iter(&help.replace("\\\n", "")).map(|it| it[1].to_owned()));
        commands.extend(command.get_subcommands().cloned());
    }

    let calls: Vec<_> = lines.iter().flat_map(|line| wardfs_commands(line)).collect();
    assert!(calls.len() > 100, "only {} command lines were found", calls.len());
    let refusals: Vec<_> = calls.into_iter().filter_map(|words| refusal(words, &[])).collect();
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}

#[test]
fn commands_and_flags_that_the_text_names_exist() {
    use ErrorKind::*;
    // The text leaves arguments out, or has placeholders for them.
    let excused = [
        MissingRequiredArgument,
        DisplayHelpOnMissingArgumentOrSubcommand,
        InvalidValue,
        ValueValidation,
    ];
    let span = Regex::new(r"`(wardfs [a-z-][^`]*)`").unwrap();
    let stamp = Regex::new(r"^wardfs ([[:word:]]+ [0-9]+|event)$").unwrap();
    let optional = Regex::new(r"\[[^\]]*\]").unwrap();
    let mut refusals = Vec::new();
    for page in pages() {
        for found in span.captures_iter(&read(&page)).filter(|found| !stamp.is_match(&found[1])) {
            let line = optional.replace_all(&found[1], "").replace('\n', " ");
            refusals
                .extend(wardfs_commands(&line).into_iter().filter_map(|it| refusal(it, &excused)));
        }
    }
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}
