//! Remembers what was worked out from stored contents, since equal contents give equal answers.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::Files;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::Content;

const MOST_REMEMBERED: usize = 256;

type Question = (String, Vec<Content>);

static ANSWERS: Mutex<VecDeque<(Question, String)>> = Mutex::new(VecDeque::new());

/// The answer to a question about `parts`. Files that are not in a store are read every time.
pub fn recall(
    files: &mut dyn Files,
    parts: &[RawPath],
    question: String,
    work_out: impl FnOnce(&mut dyn Files) -> Result<String>,
) -> Result<String> {
    let contents = parts.iter().map(|part| files.content(part)).collect::<Option<_>>();
    let Some(question) = contents.map(|contents| (question, contents)) else {
        return work_out(files);
    };
    if let Some((_, answer)) = ANSWERS.lock().iter().find(|(asked, _)| *asked == question) {
        return Ok(answer.clone());
    }
    let answer = work_out(files)?;
    let mut answers = ANSWERS.lock();
    answers.push_front((question, answer.clone()));
    answers.truncate(MOST_REMEMBERED);
    Ok(answer)
}
