#!/bin/bash
# Usage: worker.sh JOB NUMBER. Repeats the job in the mount until $SANDBOX/stop exists, and adds
# each round's exit status to $SANDBOX/rounds/NUMBER. A rollback may fail a round at any point.

build() {
    echo "int main(void) { return $((RANDOM % 100)) < 0; }" > main.c
    TMPDIR=. cc -c main.c
    TMPDIR=. cc main.o -o main
    ./main
}

execute() {
    cp "$MNT/true" new
    mv new program
    ./program
    "$MNT/true"
}

map() {
    "$MNT/mapper"
}

# All such workers meet in one directory.
rename() {
    mkdir -p tree/sub "$MNT/common"
    seq "$RANDOM" > tree/sub/file
    ln -f tree/sub/file "$MNT/common/link$number"
    rm -rf "$MNT/common/tree$number"
    mv tree "$MNT/common/tree$number"
    mv -f "$MNT/common/link$number" "$MNT/common/latest"
    cat "$MNT/common/latest" "$MNT/.snapshots/base/true" > /dev/null
}

delete() {
    mkdir -p tree/{a,b}
    touch tree/{a,b}/{1..10}
    exec 3> tree/open
    exec 4< tree/open
    echo before >&3
    exec 4<&-
    ls -lR tree > /dev/null
    rm -r tree
    echo after >&3
}

job=$1 number=$2
until [[ -e $SANDBOX/stop ]]; do
    (
        set -e
        mkdir -p "$MNT/$number"
        cd "$MNT/$number"
        "$job"
    )
    echo $? >> "$SANDBOX/rounds/$number"
done 2>> "$SANDBOX/errors"
