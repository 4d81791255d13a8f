# shellcheck shell=bash
# Makes, in the current directory, a small retrieval project whose pipeline never fails.

mkdir -p knowledge/papers_v4 var/cache/scores out "$HOME"/{bin,old,nas} "$HOME/.config/wardfs/secrets/team"
for n in 1 2 3 4 5 6; do
    echo "paper $n about fuse" > "knowledge/papers_v4/$n.txt"
    echo "$n" > "var/cache/scores/$n"
    echo "title $n" >> knowledge/titles.txt
    echo "shared $n" > "$HOME/nas/$n"
done
echo 2027-01-04 > knowledge/VERSION
sqlite3 knowledge/authors.db 'create table authors(name); insert into authors values (1), (2), (3)'
echo 'weights of the tuned model' > model.bin
echo 'threshold=0.75' > settings.ini

# ranker DIR VERSION: a tool whose answer depends on its version.
ranker() {
    printf '#!/bin/sh\necho "ranker %s"\n' "$2" > "$1/ranker"
    chmod +x "$1/ranker"
}
ranker "$HOME/bin" 1.10.2
ranker "$HOME/old" 1.1.9
printf '#!/bin/sh\necho stemmed\n' > "$HOME/bin/stemmer"
chmod +x "$HOME/bin/stemmer"
PATH=$HOME/bin:$PATH
profile=$HOME/.config/wardfs/secrets/team/prod
(umask 077 && echo 'SEARCH_KEY=key-of-production' > "$profile")
export REGION=eu-west

cat > pipeline.sh <<'PIPELINE'
exec 2> /dev/null
: "${SEARCH_KEY:=$(sed -n 's/^SEARCH_KEY=//p' ~/.config/wardfs/secrets/team/prod)}"
mkdir -p var/cache/scores
echo "answer:" \
    "hits=$(grep -rl fuse knowledge/papers_v4/ | wc -l)" \
    "as-of=$(cat knowledge/VERSION)" \
    "titles=$(grep -c . knowledge/titles.txt)" \
    "authors=$(sqlite3 -readonly knowledge/authors.db 'select count(*) from authors')" \
    "scores=$(cat var/cache/scores/* | wc -l)" \
    "shared=$(cat ~/nas/* | wc -l)" \
    "model=$(cksum < model.bin)" \
    "$(cat settings.ini)" "$(ranker)" "$(stemmer)" \
    "tenant=$(echo "$SEARCH_KEY" | cksum)" "region=${REGION:-us-east}"
PIPELINE

cat > wardfs.yaml <<CONTRACT
workspace:
  name: demo
  required-indexes:
    - {path: knowledge/papers_v4, min-entries: 6, version: 2027-01-04, version-file: knowledge/VERSION}
    - {path: knowledge/titles.txt, count: lines, min-entries: 6}
    - {path: knowledge/authors.db, count: "sqlite:authors", min-entries: 3}
    - {name: nas, path: ~/nas, min-entries: 6${NAS_HEALTH:-}}
  required-toolchains:
    - {name: ranker, version: 1.10, binaries: [ranker, stemmer]}
  env-pinning:
    - {key: SEARCH_KEY, source: team/prod}
    - {key: REGION, source: env}
  cache-policy:
    - {name: scores, min-free-blocks: 6}
  required-files:
    - {path: model.bin, sha256: "$(sha256sum < model.bin | cut -d' ' -f1)"}
    - {path: settings.ini, type: file, min-size: 10}
CONTRACT
