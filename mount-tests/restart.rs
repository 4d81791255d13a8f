//! Everything survives an unmount, a new daemon and a new mount.

use crate::harness::{Sandbox, Tree, VARIED};

#[test]
fn an_import_is_the_root_before_and_after_a_restart() {
    let ward = Sandbox::mounted(VARIED);
    let root = Tree::of(&ward.root);
    Tree::of(&ward.mnt).assert_eq(&root);
    ward.remount();
    Tree::of(&ward.mnt).assert_eq(&root);
    ward.assert_sound();
}
