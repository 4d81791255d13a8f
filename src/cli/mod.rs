//! The command line.

mod commands;
mod commits;
mod context;
pub mod declared;
mod format;
mod merging;
mod mount_point;
pub mod output;
mod pager;
mod source;
mod transfer;
mod unpack;
mod verdict;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Error, Reason, Result};
use commands::Command;
pub use context::Context;
pub use output::Output;

/// How a command that did its work ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    /// It found something wrong, and has said what.
    Finding,
    /// As the command that it ran did.
    Status(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Finding => 1,
            Exit::Status(status) => status,
        })
    }
}

const EXAMPLES: &str = "\
Examples:
  wardfs run -- claude                   Run any program here; the real files stay untouched
  wardfs diff                            See what it changed
  wardfs undo                            Take back its last step
  wardfs apply                           Keep the rest

  wardfs create demo --from ~/project    Import a directory
  wardfs -w demo mount /tmp/demo         Mount it on an empty directory, for any tool
  wardfs -w demo snapshot before         Name this moment
  wardfs -w demo diff before             See what has changed since
  wardfs -w demo rollback before         Bring it back, while the tools run

A workspace is a copy of a directory of yours, which is called its root. All are kept in the
store: $WARDFS_HOME, else $XDG_DATA_HOME/wardfs, else ~/.local/share/wardfs.
Exit status: 0 done, 1 a finding, 2 bad usage or configuration, 3 could not do it.";

/// A filesystem for AI agents: enforced views, a tamper-evident record, snapshots and live rollback
#[derive(Parser)]
#[command(name = "wardfs", bin_name = "wardfs", version, after_help = commands::with_refs(EXAMPLES))]
struct Cli {
    #[command(flatten)]
    flags: Flags,

    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Flags {
    /// The workspace's name or id [default: $WARDFS_WORKSPACE, else the one whose mount or root
    /// holds the current directory]
    #[arg(short, long, global = true, value_name = "NAME", display_order = 100)]
    workspace: Option<String>,

    /// Print JSON: one object, or one object a line for lists
    #[arg(long, global = true, display_order = 101)]
    json: bool,
}

/// Every command with its arguments and help.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let (stage, cli) = match parse(&Vec::from_iter(env::args_os())) {
        Ok(parsed) => parsed,
        Err(error) => return explain_usage(&error),
    };
    let mut context = Context::new(cli.flags.workspace, cli.flags.json);
    let result = cli.command.run(&mut context);
    finish(&mut context, &stage, result)
}

/// The command's name, and the whole line.
fn parse(words: &[OsString]) -> Result<(String, Cli), clap::Error> {
    let among_all = || Cli::command().try_get_matches_from(words);
    let mut matches = match_first_named(words).map_or_else(among_all, Ok)?;
    let stage = matches.subcommand_name().unwrap_or_default().to_owned();
    Ok((stage, Cli::from_arg_matches_mut(&mut matches)?))
}

/// Clap copies the global flags into every command, which is a tenth of a short command's time.
/// So the line is first tried against only the first command that it names.
fn match_first_named(words: &[OsString]) -> Option<ArgMatches> {
    let all = Command::augment_subcommands(clap::Command::new("wardfs"));
    let named = words.iter().skip(1).find_map(|word| all.find_subcommand(word))?.clone();
    let root = Flags::augment_args(clap::Command::new("wardfs")).subcommand_required(true);
    root.subcommand(named).try_get_matches_from(words).ok()
}

fn finish(context: &mut Context, stage: &str, result: Result<Exit>) -> ExitCode {
    let flushed = context.out.flush();
    if context.out.is_closed() {
        return result.unwrap_or(Exit::Done).into();
    }
    let error = match result.and_then(|exit| flushed.map(|()| exit)) {
        Ok(exit) => return exit.into(),
        Err(error) => error,
    };
    let out = &mut context.out;
    if !context.json || out.json(&error.to_object(stage)).and_then(|()| out.flush()).is_err() {
        output::error(&error);
    }
    ExitCode::from(match error.exit_code() {
        code if stage == "run" && code != 2 => commands::run::REFUSED,
        code => code,
    })
}

/// Prints help, the version, or what is wrong with the command line.
fn explain_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let words: Vec<_> = env::args_os().skip(1).take_while(|word| word != "--").collect();
    let text = error.render().to_string();
    if !words.iter().any(|word| word == "--json") {
        // Clap quotes the arguments as they were typed.
        text.lines().for_each(output::stderr_line);
        let is_hook = words.first().is_some_and(|word| word == "hook");
        return ExitCode::from(if is_hook { commands::hook::BAD_USAGE } else { 2 });
    }

    let lenient = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    let stage = lenient.subcommand_name();
    let paragraph = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
    let cause = Vec::from_iter(paragraph).join(" ");
    let help = stage.map_or("wardfs --help".into(), |name| format!("wardfs {name} --help"));
    let error = Error::new(Reason::BadUsage, cause.trim_start_matches("error: "))
        .hint(format!("see `{help}`"));
    finish(&mut Context::new(None, true), stage.unwrap_or("usage"), Err(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_public_argument_has_help() {
        let mut commands = vec![Cli::command()];
        commands[0].build();
        while let Some(command) = commands.pop() {
            for argument in command.get_arguments() {
                let is_explained =
                    argument.get_help().is_some() || !argument.get_possible_values().is_empty();
                assert!(is_explained, "{} of {}", argument.get_id(), command.get_name());
            }
            commands.extend(command.get_subcommands().filter(|it| !it.is_hide_set()).cloned());
        }
    }

    fn parse_line(line: &str) -> (String, Cli) {
        parse(&Vec::from_iter(line.split(' ').map(OsString::from))).unwrap()
    }

    #[test]
    fn a_workspace_or_a_label_may_have_the_name_of_a_command() {
        for line in ["wardfs -w log snapshot", "wardfs -w log snapshot log", "log snapshot -w log"]
        {
            let (name, cli) = parse_line(line);
            assert_eq!(
                (&*name, cli.flags.workspace.as_deref()),
                ("snapshot", Some("log")),
                "{line}"
            );
        }
    }

    #[test]
    fn global_flags_go_anywhere() {
        for line in ["wardfs -w a --json snapshot b", "wardfs snapshot b --json -w a"] {
            let (_, cli) = parse_line(line);
            assert_eq!((cli.flags.workspace.as_deref(), cli.flags.json), (Some("a"), true));
        }
    }
}
