echo kept > notes.md
wardfs create demo --from .
wardfs mount "$MNT"
wardfs snapshot before
cd "$MNT" || exit
rm notes.md

after() {
    grep -qx kept notes.md
}
