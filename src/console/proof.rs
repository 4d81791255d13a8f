//! The chain's status. A long chain takes seconds to check, so that runs beside the pages.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::Console;
use crate::api::Target;
use crate::audit::{SignedHead, Verdict};
use crate::error::Result;
use crate::story::Evidence;

const PATIENCE: Duration = Duration::from_millis(100);
/// A verdict stands for this many times as long as it took, and for at least a second.
const REST: u32 = 50;
const MOST_KEPT: usize = 1000;

#[derive(Clone, Default, Serialize)]
pub struct Status {
    checking: bool,
    /// The last one, while another check runs.
    verdict: Option<Verdict>,
    checked: Option<Timestamp>,
    #[serde(skip)]
    stands_until: Option<Instant>,
}

#[derive(Default)]
pub struct Checks {
    /// By a workspace's id and the checkpoint that it is held against.
    all: Mutex<HashMap<(String, Option<String>), Status>>,
    finished: Condvar,
}

impl Console {
    pub(super) fn verify(
        &self,
        target: Target,
        checkpoint: Option<String>,
        again: bool,
    ) -> Result<Status> {
        let outside = checkpoint.as_deref().map(SignedHead::parse).transpose()?;
        let (evidence, record) =
            (Evidence { checkpoint: outside, keys: vec![] }, self.record(target)?);
        let (key, Checks { all, finished }) =
            ((record.identity.id.clone(), checkpoint), &*self.checks);
        let mut all = all.lock();
        if all.len() >= MOST_KEPT {
            all.retain(|_, status| status.checking);
        }
        let status = all.entry(key.clone()).or_default();
        if !status.checking && (again || status.stands_until < Some(Instant::now())) {
            let (home, checks, key) = (self.home.clone(), self.checks.clone(), key.clone());
            crate::threads::spawn("verify", move || {
                // SAFETY: the call takes no pointer. On Linux it makes only this thread give way.
                unsafe { libc::nice(10) };
                let began = Instant::now();
                let verdict =
                    evidence.check_record(&home, &record).unwrap_or_else(|error| Verdict {
                        reason: Some(format!("it could not be checked: {error}")),
                        ..Verdict::default()
                    });
                let status = Status {
                    checking: false,
                    verdict: Some(verdict),
                    checked: Some(Timestamp::now()),
                    stands_until: Some(
                        Instant::now() + (began.elapsed() * REST).max(PATIENCE * 10),
                    ),
                };
                checks.all.lock().insert(key, status);
                checks.finished.notify_all();
            })?;
            status.checking = true;
        }
        finished.wait_while_for(
            &mut all,
            |all| all.get(&key).is_some_and(|it| it.checking),
            PATIENCE,
        );
        Ok(all.get(&key).cloned().unwrap_or_default())
    }
}
