"""Measures wardfs beside ext4, other FUSE filesystems and a shadow git repository."""
