# An agent that answers from an index. An empty or outdated one would give no error, only worse
# answers.
workspace:
  name: retrieval-agent
  version: 2.1.0
  root: ./project

  required-indexes:
    - path: knowledge/papers
      min-entries: 3
      version: 2027-01
      version-file: knowledge/VERSION
    - path: knowledge/titles.txt
      count: lines
      min-entries: 3
      # `wardfs check --rebuild` runs this in the sandbox.
      rebuild: head -qn1 knowledge/papers/* > knowledge/titles.txt

  env-pinning:
    # Read from ~/.config/wardfs/secrets/team/prod, a dotenv file of mode 0600. The agent gets this
    # value whatever its shell had, and the record never does. Remove `tier` once the file is there.
    - key: SEARCH_API_KEY
      source: team/prod
      tier: optional

  cache-policy:
    # A warning until it has had 20 files. From then on, fewer means that it was half cleaned.
    - name: partial-results
      min-free-blocks: 20
      max-size: 1 GiB

  # Put a damaged index back from the last green state, and let the agent carry on.
  on-drift: rollback
  notify: echo "$WARDFS_DRIFT" >> drift.log
