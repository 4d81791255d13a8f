mkdir -p release/{plan/drafts,src/deploy,out}
echo one > release/src/deploy/job

before() {
    case $1 in
        'wardfs create'*) echo "${yaml?}" > team.yaml ;;
        'wardfs approvals')
            cd ~/mnt/executor || exit
            fails sed -i s/one/two/ src/deploy/job
            ;;
        'wardfs approve'*) instead_of a42 "$(wardfs approvals --json | jq -r .id)" ;;
    esac
}
