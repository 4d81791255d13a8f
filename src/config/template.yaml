# Read before each task. Remove the `# ` before a setting to use it.
#
# Patterns are as in .gitignore: `./a` is `a` at the top, and a bare `a` is any file or
# directory of that name. Put quotes around one that starts with `*` or `!`.
workspace:
  name: "{name}"

  # The directory to import, relative to this file. Agents work on a copy of it.
  root: .

  # The agent's name in the record when a mount gives none.
  # agent: coder

  # Paths to leave out of the workspace.
  # exclude: [node_modules, ./target]

  # What an agent may see and change. The strictest matching list wins.
  view:
    # These do not exist for the agent. Secret files that git does not track, such as .env
    # and private keys, are hidden already; "!.env" here would show one.
    # hidden: [./private, "*.sqlite"]

    # These can be read but not changed. This file is read-only already.
    # read_only: [./docs, "!./docs/notes.md"]

    # A change to these is refused until `wardfs approve` allows it.
    # ask: [./src/deploy]

    # With this list, whatever is not on it is read-only.
    # read_write: [./src, ./tests, ./docs/notes.md]

    # Whether earlier states can be browsed under .snapshots in a mount.
    # snapshots: true

  # Past a size or a number of files, writes fail as on a full disk.
  # limits: { max_size: 2GB, max_files: 100000 }

  # Several agents, each with restrictions of its own.
  # agents: { coder: {}, reviewer: { view: { default: read_only } } }

  lifecycle:
    # Take a snapshot after this many changes.
    # snapshot_interval: 100
    # What follows a successful task: keep, snapshot, apply, archive or destroy.
    # on_task_end: keep

  # The contract. No agent starts, or carries on, unless all of it holds. Try it with
  # `wardfs check --dry-run`.

  # Programs that must be on the agent's PATH.
  # required-toolchains: [{name: git, version: ">= 2.30"}]

  # Indexes that must not be empty, and paths that must exist.
  # required-indexes: [{path: data/index, min-entries: 100}]
  # required-files: [README.md]

  # Secrets that `wardfs run` hands over, here from ~/.config/wardfs/secrets/team/prod.
  # env-pinning: [{key: API_KEY, source: team/prod}]

  # If the contract breaks during a task, either stop, rollback or warn.
  # on-drift: stop
