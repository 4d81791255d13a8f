//! `wardfs checkpoint`

use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::story;

pub fn run(context: &mut Context) -> Result<Exit> {
    let head = story::sign_head(&context.home()?, &context.record(true)?)?;
    context.report(&head, |out| head.note().lines().try_for_each(|line| out.line(line)))
}
