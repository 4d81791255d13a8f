//! Asks which of the changes to apply.

use std::io::{self, BufRead, Write};

use crate::api::{Apply, Diff};
use crate::cli::commands::diff::print_patch;
use crate::cli::format::change_line;
use crate::cli::{Context, Output};
use crate::client::Part;
use crate::error::Result;
use crate::path::RawPath;

const QUESTION: &str =
    "Apply it? [y]es, [n]o, [d]iff, [a]ll the rest, [s]kip the rest, [q]uit with none: ";

/// Narrows the call to what the user picks, in the state that they saw. False if they quit.
///
/// It names nothing: naming a directory would bring all that is in it, even what is held back.
pub fn narrow(call: &mut Apply, context: &mut Context) -> Result<bool> {
    // With a side preferred, the files that conflict are listed too.
    let prefer = call.prefer.or(Some(crate::api::Side::Theirs));
    let offer = context.call(Apply { dry_run: true, prefer, ..call.clone() })?;
    let root = context
        .call(crate::api::Status { target: call.target.clone(), measure_up_to: 0 })?
        .summary
        .root
        .unwrap_or_default();
    call.at = offer.at.map(|seq| format!("@{seq}"));
    let files = offer.changes.iter().map(|change| (&change.path, Some(change.status)));
    let mut offered = files.chain(offer.repositories.iter().map(|path| (path, None)));

    let (mut answers, mut out) = (io::stdin().lock().lines(), Output::stderr());
    'asking: while let Some((path, status)) = offered.next() {
        loop {
            match status {
                Some(status) => change_line(&mut out, status, path)?,
                None => out.line(format_args!("The commits and branches in {path}"))?,
            }
            out.flush()?;
            write!(io::stderr(), "{QUESTION}")?;
            let Some(answer) = answers.next().transpose()? else { return Ok(false) };
            match answer.trim().to_lowercase().as_str() {
                "y" | "yes" => {}
                "n" | "no" => call.declined.push(path.clone()),
                "a" | "all" => break 'asking,
                "s" | "skip" => {
                    call.declined.push(path.clone());
                    call.declined.extend(offered.by_ref().map(|(path, _)| path.clone()));
                }
                "q" | "quit" => return Ok(false),
                "d" | "diff" => {
                    show(call, root.join(path), context, &mut out)?;
                    continue;
                }
                _ => continue,
            }
            break;
        }
    }
    Ok(true)
}

fn show(call: &Apply, path: RawPath, context: &Context, out: &mut Output) -> Result<()> {
    let (target, from, to) = (call.target.clone(), Some("base".to_owned()), call.at.clone());
    let diff = Diff { target, from, to, paths: vec![path], patch: true, ..Diff::default() };
    let print = |part: Part<_>| {
        if let Part::Bytes(patch) = part { print_patch(out, patch) } else { Ok(()) }
    };
    context.client()?.stream(diff, print).map(drop)
}
