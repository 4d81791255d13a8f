//! `wardfs archive` and `wardfs revive`

use indicatif::HumanBytes;

use crate::api::{Archive, Revive};
use crate::cli::format::local_time;
use crate::cli::{Context, Exit};
use crate::error::Result;

pub fn archive(context: &mut Context) -> Result<Exit> {
    let archived = context.call(Archive { target: context.target() })?;
    context.report(&archived, |out| {
        let (name, freed) = (&archived.name, HumanBytes(archived.freed_bytes));
        let end =
            archived.expires.map(|end| format!(" It will be destroyed at {}.", local_time(end)));
        out.line(format_args!("Archived {name}, which freed {freed}.{}", end.unwrap_or_default()))
    })
}

pub fn revive(context: &mut Context) -> Result<Exit> {
    let revived = context.call(Revive { target: context.target() })?;
    context.report(&revived, |out| out.line(format_args!("Revived {}.", revived.name)))
}
