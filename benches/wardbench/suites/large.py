"""One large, incompressible file."""

import os
from pathlib import Path

from ..contenders import FILESYSTEMS, LOGGEDFS, PLAIN, WARDFS
from ..process import expect
from ..trees import GIB, MIB, noise
from ..trial import Case, Suite, Trial

EDIT_PHASES = ("edit-and-snapshot", "edit-stored")


def scaled_size(trial: Trial, size: int) -> int:
    return trial.scaled(size // MIB) * MIB


def write(trial: Trial, phase: str, size: int, *, fsync: bool = False) -> Path:
    path = trial.fs.dir / phase
    # Other bytes than the unsynced file's, which a store might recognise.
    shift = 100 if fsync else 0
    blocks = noise(size, shift)
    with trial.phase(phase), path.open("wb", buffering=0) as file:
        file.writelines(blocks)
        if fsync:
            os.fsync(file)
    expect("size", path.stat().st_size, size)
    with path.open("rb", buffering=0) as file:
        same = all(file.read(MIB) == block.tobytes() for block in noise(size, shift))
    expect("the file is as written", same, True)
    return path


def edit_one_byte(trial: Trial, path: Path) -> None:
    size = path.stat().st_size
    trial.wardfs.snapshot()
    for offset in range(size // 10, size, size // 5):
        with path.open("r+b", buffering=0) as file:
            changed = bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1])
        before = trial.wardfs.contents_stored()
        with trial.phase("edit-and-snapshot"):
            with path.open("r+b", buffering=0) as file:
                os.pwrite(file.fileno(), changed, offset)
            trial.wardfs.snapshot()
        trial.record("edit-stored", trial.wardfs.contents_stored() - before, "B")
        with path.open("rb") as reader:
            expect("the edited byte", os.pread(reader.fileno(), 1, offset), changed)


def stream(trial: Trial) -> None:
    size = scaled_size(trial, GIB)
    trial.fs.start()
    if trial.wants("write", "read-warm"):
        path = write(trial, "write", size)
        buffer = bytearray(MIB)
        for _ in range(3 if trial.wants("read-warm") else 0):
            with trial.phase("read-warm"), path.open("rb", buffering=0) as file:
                count = sum(iter(lambda: file.readinto(buffer), 0))
            expect("bytes read", count, size)
    if trial.wants("write-fsync"):
        write(trial, "write-fsync", size, fsync=True)


def edit(trial: Trial) -> None:
    trial.fs.start()
    edit_one_byte(trial, write(trial, "write", scaled_size(trial, GIB)))


SUITE = Suite(
    "large",
    "1 GiB in blocks of 1 MiB: written, read from warm caches, and written with a final `fsync`; "
    "then a one-byte edit and a snapshot, with the contents that this stores. loggedfs runs one "
    "round.",
    rounds=3,
    cases=(
        Case(
            "stream",
            stream,
            ("write", "read-warm", "write-fsync"),
            (*FILESYSTEMS, PLAIN),
            ((LOGGEDFS, 1),),
        ),
        Case("edit", edit, EDIT_PHASES, (WARDFS,)),
    ),
)
