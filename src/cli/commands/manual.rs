//! `wardfs completions` and `wardfs man-pages`

use std::fs;
use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;
use serde_json::json;

use crate::cli::output::PLAIN;
use crate::cli::{self, Context, Exit};
use crate::error::{Context as _, Result};
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wardfs completions bash > ~/.local/share/bash-completion/completions/wardfs
  wardfs completions zsh > ~/.zfunc/_wardfs
  wardfs completions fish > ~/.config/fish/completions/wardfs.fish")]
pub struct CompletionsArgs {
    /// The shell that will read the script
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wardfs man-pages ~/.local/share/man/man1")]
pub struct PagesArgs {
    /// The directory, which is made if it is missing
    dir: PathBuf,
}

pub fn completions(args: CompletionsArgs, context: &mut Context) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut public_commands(), "wardfs", &mut script);
    let result =
        json!({"shell": args.shell.to_string(), "script": String::from_utf8_lossy(&script)});
    context.report(&result, |out| out.contents(PLAIN, &script))
}

pub fn pages(args: PagesArgs, context: &mut Context) -> Result<Exit> {
    let path = RawPath::from(&args.dir);
    fs::create_dir_all(&args.dir)
        .and_then(|()| clap_mangen::generate_to(cli::definition(), &args.dir))
        .context(|| format!("cannot write to {path}"))?;
    context.report(&json!({"path": path}), |out| {
        out.line(format_args!("Wrote the manual pages to {path}."))
    })
}

/// The completion generators would offer the hidden commands too.
fn public_commands() -> Command {
    let all = cli::definition();
    Command::new("wardfs")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()))
}
