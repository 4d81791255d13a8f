//! `wardfs report`

use crate::cli::output::PLAIN;
use crate::cli::source::Source;
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::{render, story};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "markdown")]
    Md,
    Html,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wardfs report
  wardfs report --task quote-1 --format html > quote-1.html")]
pub struct Args {
    /// The task [default: the last one; the whole record if it has none]
    #[arg(long)]
    task: Option<String>,

    /// Markdown, or one HTML file that needs nothing else
    #[arg(long, default_value = "md", ignore_case = true)]
    format: Format,

    #[command(flatten)]
    source: Source,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let reader = args.source.open_whole(context)?;
    let report = story::report(&reader, args.task.as_deref())?;
    let render = match args.format {
        Format::Md => render::markdown,
        Format::Html => render::html,
    };
    context.report(&report, |out| out.contents(PLAIN, render(&report).as_bytes()))
}
