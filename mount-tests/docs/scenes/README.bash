cd ~ || exit

before() {
    case $1 in
        'wardfs diff'*)
            grep -qx 'price: 100' quote.md
            [[ $(wardfs diff) == *'+price: 90'* ]]
            ;;
        'wardfs log --denied'*) [[ $(wardfs log --denied) == *.env* ]] ;;
        'wardfs undo'*) wardfs run -- rm discounts.md ;;
    esac
}

after() {
    grep -qx 'price: 90' quote.md
    test -s discounts.md
    [[ $(git log -1 --format=%s) == Discount ]]
    wardfs verify
}
