//! Failures that a pipeline does not notice. Each is run in a plain directory, where it exits with 0
//! and a wrong answer, and under wardfs, where it must not get through.

use crate::harness::Sandbox;

const PROJECT: &str = include_str!("project.sh");

/// Each leaves the plain directory damaged, and what wardfs said and did in `$said` and `$status`.
const STAGES: &str = r#"
right=$(sh pipeline.sh)
guarded() { status=0; answer=$(wardfs run -- "$@" 2> "$HOME/said") || status=$?; }
healthy() { guarded sh pipeline.sh; cat "$HOME/said" >&2; test "$status $answer" = "0 $right"; }
refused() { guarded sh pipeline.sh; test -z "$answer"; }

from_the_start() { eval "$1"; refused; }
overnight() { healthy; eval "$1"; refused; }
in_mid_run() { guarded bash -ec "$1; sh pipeline.sh"; eval "$1"; }
overridden() { eval "$1"; healthy; status=125; }
"#;

const VERDICT: &str = r#"
wrong=$(sh pipeline.sh)
test "${wrong%% *}" = answer:
test "$wrong" != "$right"
cat "$HOME/said" >&2
test "$status" = 125
"#;

fn script(stage: &str, damage: &str, named: &str) -> String {
    format!(
        "{PROJECT}{STAGES}damage=$(cat <<'DAMAGE'\n{damage}\nDAMAGE\n)\n{stage} \"$damage\"{VERDICT}\
         grep -qF -- '{named}' \"$HOME/said\""
    )
}

/// Each row is a test's name, when the damage is done, the damage, and what the refusal must name.
macro_rules! silent_failures {
    ($($name:ident: $stage:ident, $damage:literal, $named:literal;)*) => {$(
        #[test]
        fn $name() {
            let sandbox = Sandbox::new();
            sandbox.sh_in(&sandbox.root, &script(stringify!($stage), $damage, $named));
        }
    )*};
}

silent_failures! {
    a_look_alike_directory: from_the_start, "mv knowledge/papers_v4 knowledge/papers-v4", "knowledge/papers_v4 to exist";
    a_directory_in_another_case: from_the_start, "mv knowledge/papers_v4 knowledge/Papers_v4", "knowledge/papers_v4 to exist";
    an_empty_index: from_the_start, "rm knowledge/papers_v4/*", "papers_v4].min-entries";
    an_index_of_empty_files: from_the_start, "truncate -s 0 knowledge/papers_v4/*", "papers_v4].min-entries";
    a_half_copied_index: from_the_start, "rm knowledge/papers_v4/[456].txt", "papers_v4].min-entries";
    an_index_of_dangling_links: from_the_start, "for f in knowledge/papers_v4/*; do ln -sf gone $f; done", "papers_v4].min-entries";
    a_symlink_to_last_year_s_index: from_the_start, "mv knowledge/papers_v4 old; rm old/1.txt; ln -s ../old knowledge/papers_v4", "allow-symlink";
    a_three_week_old_index: from_the_start, "echo 2026-12-14 > knowledge/VERSION", "2026-12-14";
    an_index_of_no_known_version: from_the_start, "rm knowledge/VERSION", "papers_v4].version";
    a_list_cut_short: from_the_start, "sed -i 4,9d knowledge/titles.txt", "titles.txt].min-entries";
    a_list_of_blank_lines: from_the_start, "sed -i 's/.*//' knowledge/titles.txt", "titles.txt].min-entries";
    an_empty_table: from_the_start, "sqlite3 knowledge/authors.db 'delete from authors'", "rows in authors";
    a_renamed_table: from_the_start, "sqlite3 knowledge/authors.db 'alter table authors rename to people'", "no such table";
    a_pointer_in_place_of_the_database: from_the_start, "echo 'version git-lfs/spec/v1' > knowledge/authors.db", "not a database";
    another_model_of_the_same_size: from_the_start, "sed -i s/tuned/basic/ model.bin", "model.bin].sha256";
    empty_settings: from_the_start, ": > settings.ini", "settings.ini].min-size";
    a_directory_in_place_of_the_settings: from_the_start, "rm settings.ini; mkdir settings.ini", "settings.ini].type";
    an_older_tool_earlier_on_path: overnight, "PATH=$HOME/old:$PATH", "old/ranker";
    a_tool_upgraded_too_far: from_the_start, "ranker $HOME/bin 2.0.0", "2.0.0";
    a_missing_helper: from_the_start, "rm ~/bin/stemmer", "stemmer on PATH";
    a_tool_that_is_not_executable: from_the_start, "chmod -x ~/bin/ranker", "ranker on PATH";
    a_shim_that_only_names_its_version: from_the_start, "echo 'echo is not installed; exit 1' >> ~/bin/ranker", "exit status 1";
    another_environment_s_key: overridden, "export SEARCH_KEY=key-of-staging", "";
    a_key_left_empty: from_the_start, "echo SEARCH_KEY= > $profile", "an empty value";
    a_misspelt_key: from_the_start, "sed -i s/SEARCH_KEY/SEARCHKEY/ $profile", "no SEARCH_KEY";
    a_missing_profile: from_the_start, "mv $profile $profile.bak", "team/prod";
    an_unset_variable: from_the_start, "unset REGION", "env-pinning[REGION]";
    an_emptied_shared_directory: from_the_start, "rm ~/nas/*", "[nas].min-entries";
    a_half_cleaned_cache: overnight, "rm var/cache/scores/[123]", "[scores].min-free-blocks";
    a_cache_that_is_gone: overnight, "rm -r var/cache", "[scores].min-free-blocks";
    an_index_emptied_in_the_root_overnight: overnight, "rm knowledge/papers_v4/*", "nothing was synced";
    an_older_index_checked_out_overnight: overnight, "echo 2026-12-14 > knowledge/VERSION", "nothing was synced";
    an_index_emptied_by_the_agent: in_mid_run, "rm knowledge/papers_v4/*", "caused by `rm knowledge";
    an_index_moved_with_its_parent: in_mid_run, "mv knowledge out/", "caused by `mv knowledge";
    an_entry_emptied_through_a_hard_link: in_mid_run, "ln knowledge/papers_v4/1.txt out/l; truncate -s 0 out/l", "papers_v4].min-entries";
    a_table_emptied_by_the_agent: in_mid_run, "sqlite3 knowledge/authors.db 'delete from authors'", "caused by `sqlite3";
    a_cache_cleaned_by_the_agent: in_mid_run, "find var/cache -type f -delete", "caused by `find";
    a_model_overwritten_in_place: in_mid_run, "echo x | dd of=model.bin conv=notrunc status=none", "caused by `dd";
}

/// What lies beneath the mount point has enough files, but old ones.
#[test]
fn a_network_mount_that_is_gone() {
    let project = "NAS_HEALTH=', health: {mountpoint: true}'; mkdir project nas; cd project\n";
    let test = script("overnight", "umount ~/nas", "nothing mounted there");
    let mount =
        "mount -t tmpfs nas ~/nas; for n in $(seq 7); do echo $n > ~/nas/$n; done\nright=$(";
    Sandbox::new().isolated(&format!("{project}{}", test.replacen("right=$(", mount, 1)));
}
