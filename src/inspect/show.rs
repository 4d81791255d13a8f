use super::Sink;
use crate::api::{FileKind, Shown, ShownEntry};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Draft, Inode, Tree};
use crate::view::View;
use crate::workspace::{Held, confined};

const BLOCK: usize = 1 << 20;

fn kind(inode: &Inode) -> FileKind {
    match inode.file_type() {
        libc::S_IFREG => FileKind::File,
        libc::S_IFDIR => FileKind::Directory,
        libc::S_IFLNK => FileKind::Symlink,
        _ => FileKind::Special,
    }
}

/// Sends a file's bytes, a symlink's target or a directory's entries.
pub fn show(
    state: &Held,
    path: RawPath,
    view: Option<&View>,
    sink: &mut impl Sink<ShownEntry>,
) -> Result<Shown> {
    let mut tree = state.tree();
    let is_shown = |path: &RawPath| confined::is_shown(view, state.tree(), path);
    let found = if is_shown(&path)? { tree.resolve(&path)? } else { None };
    let ino = found.ok_or_else(|| {
        Error::new(Reason::UnknownPath, format!("{path} does not exist at @{}", state.seq))
            .hint("`wardfs show REF:` lists the top; symlinks are not followed")
    })?;
    let inode = tree.inode(ino)?;
    match kind(&inode) {
        FileKind::File => {
            let file = Draft::new(inode.content);
            for offset in (0..file.size()).step_by(BLOCK) {
                sink.bytes(&file.read(state.chunks(), offset, BLOCK)?)?;
            }
        }
        FileKind::Directory => {
            for (name, _, inode) in tree.list(ino)? {
                if view.is_none() || is_shown(&path.join(&name))? {
                    sink.item(&ShownEntry { name: RawPath(name.to_vec()), kind: kind(&inode) })?;
                }
            }
        }
        FileKind::Symlink => sink.bytes(inode.target())?,
        FileKind::Special => {}
    }
    let content = inode.is_file().then(|| inode.content.id().to_string());
    Ok(Shown { path, seq: state.seq, kind: kind(&inode), size: inode.size(), content })
}
