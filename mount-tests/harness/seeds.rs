//! Scripts that fill a directory.

/// One of each thing that a tree can hold.
pub const VARIED: &str = r#"
    mkdir -p src/deep/er empty
    echo one > a.txt
    echo 'fn main() {}' > src/main.rs
    echo deep > src/deep/er/file
    : > nothing
    seq 100000 > large
    printf '#!/bin/sh\necho ran\n' > tool
    printf 'a\0b\377' > binary
    echo end | dd of=sparse bs=1M seek=2 status=none
    ln a.txt src/also-a
    ln -s src/main.rs link
    ln -s /nowhere dangling
    mkfifo pipe
    setfattr -n user.colour -v blue a.txt
    setfattr -n user.kind -v sources src
    chmod 755 tool; chmod 400 binary; chmod 2750 src/deep; chmod 1777 empty
    touch -d '2001-02-03 04:05:06.123456789' a.txt src/deep
    touch -h -d '2002-03-04 05:06:07.000000001' link
"#;
