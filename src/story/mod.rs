//! What an auditor asks of a record. Answers are typed data, which front ends render.

mod bounds;
mod corrections;
mod evidence;
mod fold;
mod renames;
mod selection;
mod words;

pub use corrections::Corrections;
pub use evidence::{Evidence, sign_head};
pub use fold::{Fold, Folder};
pub use selection::{Query, Selection};
pub use words::{count, describe, process};
