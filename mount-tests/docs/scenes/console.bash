mkdir drafts
echo 'price: 102.00' > drafts/quote.md
wardfs create sales --from .
wardfs snapshot before-discount
wardfs run -- sh -c 'echo "price: 91.80" > drafts/quote.md; ! cat .env'

first_line_of_ui() {
    coproc { exec wardfs ui 2> /dev/null; }
    head -n 1 <&"${COPROC[0]}"
    kill $!
}

before() {
    instead_of 'wardfs ui' first_line_of_ui
    # diff exits 1 when it finds a difference.
    [[ $1 != diff* ]] || instead_of "$1" "$1; ((\$? == 1))"
}
