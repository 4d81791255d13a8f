//! Lock requests in the session's terms.

use fuser::{Errno, FileHandle, LockOwner, LockType, ReplyEmpty, ReplyLock};

use crate::workspace::HandleId;
use crate::workspace::session::{END_OF_FILE, LockMode, LockRequest};

/// Without a range, it is a `flock`.
pub fn request(
    handle: FileHandle,
    owner: LockOwner,
    range: Option<(u64, u64)>,
    kind: LockType,
    pid: u32,
) -> LockRequest {
    let mode = match kind {
        LockType::Read => LockMode::Shared,
        LockType::Write => LockMode::Exclusive,
        LockType::Unlock => LockMode::Unlocked,
    };
    let ((start, end), is_flock) = (range.unwrap_or((0, END_OF_FILE)), range.is_none());
    LockRequest { handle: HandleId(handle.0), owner: owner.0, is_flock, start, end, mode, pid }
}

pub fn answer(reply: ReplyEmpty) -> impl FnOnce(nix::Result<()>) + Send {
    |taken| match taken {
        Ok(()) => reply.ok(),
        Err(errno) => reply.error(Errno::from_i32(errno as i32)),
    }
}

pub fn describe(in_the_way: Option<LockRequest>, reply: ReplyLock) {
    match in_the_way {
        Some(LockRequest { start, end, mode, pid, .. }) => {
            let kind = if mode == LockMode::Shared { LockType::Read } else { LockType::Write };
            reply.locked(start, end, kind, pid);
        }
        None => reply.locked(0, 0, LockType::Unlock, 0),
    }
}
