# An agent that changes code and runs its tests. With an older git or Python first on PATH, or
# without the tests, it would report success all the same.
workspace:
  name: coding-agent
  version: 1.0.0
  root: ./project
  exclude: [__pycache__, .venv]

  view:
    read_only: [./tests]

  required-toolchains:
    - name: git
      version: ">= 2.20"
    - name: python
      binaries: [python3]
      version: ">= 3.9, < 4"
    # Its absence is worth a warning, but no reason to stop.
    - name: ruff
      tier: optional

  required-files:
    - {path: search.py, type: file, writable: true}
    - {path: tests, type: directory, writable: false}

  cache-policy:
    # Emptied before each task, so that no result of an earlier one can be mistaken for a new one.
    - name: test-results
      persistence: session
      max-size: 100MB

  host:
    os: linux
    sandbox: workspace
