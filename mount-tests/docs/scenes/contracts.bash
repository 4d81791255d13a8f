mkdir -p knowledge/papers
echo 2027-01 > knowledge/papers/VERSION
install -D -m 600 <(echo SEARCH_API_KEY=not-a-real-key) ~/.config/wardfs/secrets/team/prod

before() {
    echo "${yaml?}" > wardfs.yaml
    wardfs create
    stand_in git <<< 'echo git version 2.17.1'
}
