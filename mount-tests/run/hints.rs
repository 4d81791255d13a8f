//! What a newcomer is told to do next, and that it works.

use super::in_project;

#[test]
fn a_summary_offers_only_what_concerns_its_task() {
    in_project(
        r#"said() { wardfs run -- sh -c "$1" 2>&1 | tail -n 1; }
        is 'wardfs: Review with `wardfs diff`, keep with `wardfs apply`, take back with `wardfs undo`.' \
            said 'rm b'
        said true | has '0 files changed, 0 refusals'
        is 'wardfs: See refusals with `wardfs log --denied`.' said '! cat .env'
        is 'wardfs: Review with `wardfs diff`, keep with `wardfs apply`.' said 'git branch new'
        wardfs apply -i <<< q 2>&1 | has 'Nothing was applied.'"#,
    );
}

#[test]
fn the_first_steps_name_a_next_one() {
    in_project(
        r#"exits 2 wardfs diff 2>&1 | has '`wardfs create --from DIR`'
        exits 2 wardfs check --dry-run 2>&1 | has 'no wardfs.yaml here to check'
        exits 127 wardfs run -- no-such-program 2>&1 | has 'hint: check its name and PATH'
        exits 126 wardfs run -- ./b 2>&1 | has 'hint: make it executable'
        wardfs init 2>&1 | has 'The next `wardfs run`'
        wardfs run -- true 2>&1 | has 'Hidden: ./.env. Writable'
        inside <<< 'wardfs doctor > /tmp/said || true; has "doctor\` outside it" < /tmp/said'
        wardfs keygen ~/key; exits 3 wardfs keygen ~/key 2>&1 | has 'hint: name a new file'"#,
    );
}

#[test]
fn a_second_clone_is_told_whose_name_it_declares() {
    in_project(
        r#"wardfs init; wardfs run -- true; cp -a ~/project ~/clone; cd ~/clone
        exits 2 wardfs run -- true 2>&1 | has "with the root $HOME/project"
        sed -i '/^  name:/d' wardfs.yaml
        wardfs run -- true 2>&1 | has 'Created clone'"#,
    );
}
