# What all research workspaces share. child.yaml builds on it.
workspace:
  name: research
  version: 1.2.0
  root: ./project
  view:
    read_only: [./knowledge]
  required-indexes:
    - path: knowledge/papers
      min-entries: 1
  required-files: [search.py, tests]
  cache-policy:
    - name: page-cache
      max-size: 500MB
