use foldhash::HashMap;

use super::Sink;
use crate::api::{ExportSummary, Exported, ExportedNode};
use crate::error::{Context, Result};
use crate::path::RawPath;
use crate::store::{Ino, Inode};
use crate::workspace::Held;

/// Sends the whole tree, parents first.
pub fn export(state: &Held, sink: &mut impl Sink<Exported>) -> Result<ExportSummary> {
    let mut summary = ExportSummary { seq: state.seq, ..ExportSummary::default() };
    let mut first_names = HashMap::<Ino, RawPath>::default();
    state.tree().walk(|path, ino, inode| {
        summary.files += u64::from(!inode.is_dir());
        if let Some(first) = first_names.get(&ino) {
            return sink.item(&Exported::HardLink { path: path.clone(), first: first.clone() });
        }
        first_names.extend(inode.has_other_names().then(|| (ino, path.clone())));
        summary.bytes += inode.content.size;
        sink.item(&Exported::Node(node(path, inode)))?;
        let send =
            |offset, bytes: &[u8]| sink.item(&Exported::Extent { offset }).and(sink.bytes(bytes));
        inode.content.for_each_run(state.chunks(), 0..inode.content.size, send).context(|| path)
    })?;
    Ok(summary)
}

fn node(path: &RawPath, inode: &Inode) -> ExportedNode {
    ExportedNode {
        path: path.clone(),
        mode: inode.mode,
        uid: inode.uid,
        gid: inode.gid,
        rdev: inode.rdev,
        size: inode.content.size,
        atime: inode.atime.timestamp(),
        mtime: inode.mtime.timestamp(),
        target: inode.is_symlink().then(|| RawPath(inode.target().to_vec())),
        xattrs: inode.xattrs().clone().into_iter().collect(),
    }
}
