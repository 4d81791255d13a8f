wardfs run -- touch notes.md

after() {
    cmp ~/audit/*.jsonl <(wardfs log --json)
}
