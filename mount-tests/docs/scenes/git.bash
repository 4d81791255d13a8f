wardfs run -- sh -ec 'sed -i 1,3d src/lib.rs; seq 21 29 >> src/lib.rs
    git commit -qam "Check the length first"; echo : > .git/hooks/pre-push'

before() {
    case $1 in
        'wardfs apply --ours'*)
            wardfs run -- sh -c 'echo later > notes.md'
            git commit -q --allow-empty -m Mine
            fails wardfs apply
            ;;
        'git merge'*)
            instead_of wardfs-main-b83f5e6a12 "$(git branch --list --format='%(refname:short)' 'wardfs-main-*')"
            ;;
    esac
}

after() {
    grep -qx 29 src/lib.rs
    test -s notes.md
}
