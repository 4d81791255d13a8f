//! Reads the states that a sender sends, each as what differs from the one before.

use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Change, Frozen, IMPORT_SEQ, Item, Seq, Suspects, changes};
use crate::transfer::{Node, Row, Trees};

/// Whoever makes one holds the states that it names.
#[derive(Clone, Copy)]
pub struct States<'a> {
    /// The present.
    pub tree: Frozen<'a>,
    /// Ascending, from the import to the present.
    pub seqs: &'a [Seq],
    /// Then its first base is not its first tree.
    pub is_fork: bool,
}

/// Gets each row, and what stood at its path before.
pub type Visit<'a> = &'a mut dyn FnMut(Row, Option<Item>) -> Result<()>;

impl States<'_> {
    /// The states later than `after`. With zero, the first is listed whole, so a fork stands alone.
    pub fn for_each_row(&self, after: Seq, visit: Visit) -> Result<()> {
        let own = |seq| Frozen { seq, ..self.tree };
        let base = |seq| Frozen { tree: self.tree.tree.base(), seq, ..self.tree };
        if after == 0 {
            own(IMPORT_SEQ).walk(|path, ino, inode| {
                let node = Some(Node { ino, inode: inode.clone() });
                visit(Row::Set { trees: Trees::Both, path: path.clone(), node }, None)
            })?;
            if self.is_fork {
                let mut all = Suspects::default();
                all.add_subtree(&RawPath::default());
                let differences = all.changes(own(IMPORT_SEQ), base(IMPORT_SEQ), &[])?;
                visit_all(Trees::Base, differences, visit)?;
            }
            visit(Row::State(IMPORT_SEQ), None)?;
        }
        let mut last = after.max(IMPORT_SEQ);
        for &seq in self.seqs.iter().filter(|&&seq| seq > after.max(IMPORT_SEQ)) {
            visit_all(Trees::Own, changes(own(last), own(seq), &[])?, visit)?;
            visit_all(Trees::Base, changes(base(last), base(seq), &[])?, visit)?;
            visit(Row::State(seq), None)?;
            last = seq;
        }
        Ok(())
    }
}

fn visit_all(trees: Trees, changes: Vec<Change>, visit: Visit) -> Result<()> {
    changes.into_iter().try_for_each(|Change { path, before, after }| {
        let node = after.map(|Item { ino, inode, .. }| Node { ino, inode });
        visit(Row::Set { trees, path, node }, before)
    })
}
