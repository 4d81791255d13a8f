# Two stores stand for the two machines, and a directory for the bucket.
git clone -q . ~/copy
wardfs create sales --from .
wardfs snapshot --state - <<< '{"row":1}'

on_another_machine() {
    wardfs stop
    export WARDFS_HOME=$1
    cd "$2" || exit
}

before() {
    instead_of s3://agents "file://$HOME/bucket"
    case $1 in
        *'--root .'*) on_another_machine ~/store ~/copy ;;
        *'arrives as the fork'*)
            wardfs run -- touch theirs
            wardfs push ~/bucket/team-a
            on_another_machine "$SANDBOX/store" ~/my-project
            wardfs run -- touch ours
            ;;
        'wardfs bundle task'*) cp ~/team.key . ;;
        *age1…*) instead_of age1… "$(wardfs keygen --json auditor.key | jq -r .recipient)" ;;
    esac
}

after() {
    wardfs show "@$(last):theirs"
}
