wardfs create sales --from .
wardfs run --agent sales --task quote-1 -- sh -e <<'END'
record() { echo "$1" | wardfs record -q; }
record '{"type":"prompt","payload":{"text":"Give the discount"}}'
record '{"type":"plan","payload":{"text":"Read, then edit"}}'
record '{"type":"tool_call","payload":{"tool":"read"}}'
cat discounts.md
record '{"type":"tool_result"}'
record '{"type":"tool_call","payload":{"tool":"bash"}}'
sed -i s/100/90/ quote.md
record '{"type":"tool_result","payload":{"tool":"bash"}}'
END
wardfs checkpoint > head.txt

before() {
    [[ $1 != 'wardfs trace'* ]] || instead_of 21 "$(last --type write)"
}
