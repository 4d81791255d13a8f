//! `wardfs diff`

use std::ffi::OsString;

use unicode_width::UnicodeWidthStr;

use crate::api::{Diff, DiffSummary, FileDiff, LineCounts};
use crate::cli::commits::{note_repository, warn_unconfined};
use crate::cli::format::{Extended, bytes_member, change_line, count, pad};
use crate::cli::output::{BOLD, CYAN, GREEN, PLAIN, RED, YELLOW};
use crate::cli::{Context, Exit, Output};
use crate::client::{Client, Part};
use crate::error::Result;
use crate::path::RawPath;

/// The most columns that `--stat` aligns paths to, and that it gives a bar.
const PATH_COLUMNS: usize = 60;
const BAR_COLUMNS: u64 = 40;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Examples:
  wardfs diff --stat
  wardfs diff '10m ago' -- src
  wardfs diff s12 s42 | git -C ~/project apply"))]
pub struct Args {
    /// The earlier state [default: base]
    #[arg(value_name = "REF")]
    from: Option<String>,

    /// The later state [default: the present]
    #[arg(value_name = "REF")]
    to: Option<String>,

    /// Compare only these files and directories
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<OsString>,

    /// Count each file's changed lines
    #[arg(long, conflicts_with = "name_status")]
    stat: bool,

    /// List each file as added (A), deleted (D), modified (M) or renamed (R)
    #[arg(long)]
    name_status: bool,

    /// Include the files that git ignores
    #[arg(long)]
    ignored: bool,

    /// Show a renamed file as one deleted and one added
    #[arg(long)]
    no_renames: bool,

    /// Write to the terminal itself, not to $WARDFS_PAGER, $PAGER or less
    #[arg(long)]
    no_pager: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { from, to, paths, stat, name_status, ignored, no_renames, no_pager } = args;
    let (target, paths) = (context.target(), paths.iter().map(RawPath::from).collect());
    let patch = !stat && !name_status;
    let call = Diff {
        target,
        from,
        to,
        paths,
        ignored,
        stat: !name_status,
        patch,
        no_renames,
        page: None,
    };
    let (client, json) = (context.client()?, context.json);
    let print = |out: &mut Output| print(out, client, call, json);
    if json || no_pager { print(&mut context.out) } else { context.out.paged(print) }?;
    Ok(Exit::Done)
}

fn print(out: &mut Output, mut client: Client, call: Diff, json: bool) -> Result<()> {
    let (patch, name_status) = (call.patch, !call.stat);
    let (mut files, mut unconfined) = (Vec::new(), Vec::new());
    let print = |file: FileDiff, text: Vec<u8>| {
        unconfined.extend(file.unconfined.then(|| file.path.clone()));
        if json {
            let more = patch.then(|| bytes_member(["patch", "patch_base64"], text));
            out.json(&Extended { reply: &file, more: more.unwrap_or_default() })
        } else if patch {
            print_patch(out, &text)
        } else if name_status {
            print_name(out, &file)
        } else {
            files.push(file);
            Ok(())
        }
    };
    let summary = for_each_file(&mut client, call, print)?;
    print_stat(out, &files)?;
    note_omissions(out, &summary)?;
    let in_git = summary.repositories.iter().flat_map(|repository| &repository.unconfined);
    warn_unconfined(out, unconfined.iter().chain(in_git))
}

/// Hands over each changed file with its part of the patch.
pub fn for_each_file(
    client: &mut Client,
    call: Diff,
    mut take: impl FnMut(FileDiff, Vec<u8>) -> Result<()>,
) -> Result<DiffSummary> {
    // A file's patch is complete when the next file comes.
    let mut current: Option<(FileDiff, Vec<u8>)> = None;
    let summary = client.stream(call, |part| {
        match part {
            Part::Bytes(bytes) => current.iter_mut().for_each(|(_, text)| text.extend(bytes)),
            Part::Item(next) => {
                if let Some((file, text)) = current.replace((next, Vec::new())) {
                    take(file, text)?;
                }
            }
        }
        Ok(())
    })?;
    current.map_or(Ok(()), |(file, text)| take(file, text))?;
    Ok(summary)
}

fn print_name(out: &mut Output, file: &FileDiff) -> Result<()> {
    let Some((old_path, similarity)) = file.old_path.as_ref().zip(file.similarity) else {
        return change_line(out, file.status, &file.path);
    };
    out.contents(YELLOW, format!("R{similarity:03}\t").as_bytes())?;
    out.contents(PLAIN, format!("{old_path}\t").as_bytes())?;
    out.line(&file.path)
}

/// A file as `--stat` names it, with what its counts do not show.
fn stat_name(file: &FileDiff) -> String {
    let from = file.old_path.as_ref().map(|path| format!("{path} => ")).unwrap_or_default();
    match (&file.old_mode, &file.new_mode) {
        (Some(old), Some(new)) if old != new => format!("{from}{} (mode {new})", file.path),
        _ => format!("{from}{}", file.path),
    }
}

pub fn print_patch(out: &mut Output, patch: &[u8]) -> Result<()> {
    let mut in_header = true;
    patch.split_inclusive(|&byte| byte == b'\n').try_for_each(|line| {
        in_header |= line.starts_with(b"diff --git ");
        in_header &= !line.starts_with(b"@@") && line != b"GIT binary patch\n";
        let style = match line.first() {
            _ if in_header => BOLD,
            Some(b'@') => CYAN,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            _ => PLAIN,
        };
        out.contents(style, line)
    })
}

pub fn print_stat(out: &mut Output, files: &[FileDiff]) -> Result<()> {
    let Some(widest) = files.iter().map(|file| stat_name(file).width()).max() else {
        return Ok(());
    };
    let counts = || files.iter().filter_map(|file| file.lines);
    let most = counts().map(|lines| lines.added + lines.removed).max().unwrap_or(0);
    let digits = most.to_string().len().max("Bin".len());
    let bar = |mark: &str, lines: u64| {
        mark.repeat((lines * BAR_COLUMNS).div_ceil(most.max(BAR_COLUMNS)) as usize)
    };
    for file in files {
        let path = pad(&stat_name(file), widest.min(PATH_COLUMNS));
        let Some(LineCounts { added, removed }) = file.lines else {
            let [old, new] = [file.old_size, file.new_size].map(Option::unwrap_or_default);
            out.line(format_args!(" {path} | {:>digits$} {old} -> {new} bytes", "Bin"))?;
            continue;
        };
        out.styled(PLAIN, format_args!(" {path} | {:>digits$} ", added + removed))?;
        out.styled(GREEN, bar("+", added))?;
        out.styled_line(RED, bar("-", removed))?;
    }
    out.line(format_args!(
        " {} changed, {}(+), {}(-)",
        count(files.len() as u64, "file"),
        count(counts().map(|lines| lines.added).sum(), "insertion"),
        count(counts().map(|lines| lines.removed).sum(), "deletion"),
    ))
}

fn note_omissions(out: &mut Output, summary: &DiffSummary) -> Result<()> {
    crate::cli::format::note_ignored(out, summary.ignored)?;
    crate::cli::format::note_excluded(out, summary.excluded)?;
    summary.repositories.iter().try_for_each(|repository| note_repository(out, repository))
}
