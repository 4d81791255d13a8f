# Prints all that a tree holds, but for owners, in a form that does not depend on wardfs.
describe() (
    cd "$1" || exit
    export LC_ALL=C
    {
        find . -type d -printf '%p %y %m %T@\n' -o -printf '%p %y %m %T@ %s %n %l\n'
        find . -type f -exec sha256sum {} +
        find . -type f -exec sh -c 'getfattr -d -e hex "$1" | xargs -r' sh {} \;
    } | sort
)
