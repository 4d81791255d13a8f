//! What an auditor asks of a record. Answers are typed data, which front ends render.

mod attempt;
mod blame;
mod bounds;
mod corrections;
mod entry;
mod evidence;
mod fold;
mod renames;
mod report;
mod selection;
mod trace;
mod words;

pub use attempt::Attempt;
pub use blame::{Past, Stay, blame, writes};
pub use bounds::call_named;
pub use corrections::Corrections;
pub use entry::Entry;
pub use evidence::{Evidence, sign_head};
pub use fold::{Fold, Folder};
pub use report::{Alert, AlertKind, Group, Note, Report, StepReport, Usage, report};
pub use selection::Selection;
pub use trace::{Read, Trace, trace};
pub use words::{credited, describe, describe_at_length, process, said};
