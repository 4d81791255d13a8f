# Runs one page's examples. Takes the checkout, the directory of the wardfs to try, and the page's name.
#
# The shell starts in ~/my-project, a small git repository. The page's scene, if it has one, may
# prepare more, and define `before` and `after`. `$yaml` is the last configuration that the page showed.

checkout=$1
PATH=$2:$PATH

# Is called with each command before it runs.
before() { :; }

# Is called at the end of the page.
after() { :; }

# In `before`, puts a real value in the place of one that the page made up.
instead_of() {
    example=${example//"$1"/"$2"}
}

# Makes the script on standard input a program that the sandbox can reach, under a harness's name.
stand_in() {
    mkdir -p ~/my-project/.bin
    { echo '#!/bin/sh -e' && cat; } > ~/my-project/.bin/"$1"
    chmod +x ~/my-project/.bin/"$1"
}

# The seq of the last event that passes these filters.
last() {
    wardfs log --json -n 1 "$@" | jq -e .seq
}

# example NUMBER SHOULD_FAIL COMMAND
example() {
    local example=$3 output=$SANDBOX/output/$1 failed=false
    before "$example"
    # The project's own scripts build and run these tests, so they only have to be there.
    if [[ $example =~ ^((scripts|benches)/[^ ]*) ]]; then
        test -x "$checkout/${BASH_REMATCH[1]}"
        : > "$output"
        return
    fi
    if [[ $example =~ (^|[\ \(])(sudo|systemctl|docker|apt|pip|cargo|/srv/|/mnt/|/tmp/)|://[^/$] ]]; then
        echo "\`$example\` would reach outside the test; begin its block with \`# Needs …\`" >&2
        exit 1
    fi
    eval "$example" &> "$output" || failed=true
    if [[ $failed != "$2" ]]; then
        printf '$ %s\n' "$example" | cat - "$output" >&2
        exit 1
    fi
}

mkdir "$SANDBOX/output" ~/my-project
cd ~/my-project || exit
PATH=$PWD/.bin:$PATH
mkdir src
printf 'Quote\nprice: 100\n' > quote.md
echo 'Regulars get 10% off.' > discounts.md
seq 20 > src/lib.rs
printf '.env\n.bin\n' > .gitignore
echo API_KEY=hunter2 > .env
git init -qb main
git add .
git commit -qm Begin
stand_in claude <<< 'sed -i s/100/90/ quote.md; git commit -qam Discount; ! cat .env'

scene=$checkout/mount-tests/docs/scenes/$3.bash
# shellcheck source=/dev/null
[[ ! -e $scene ]] || source "$scene"
