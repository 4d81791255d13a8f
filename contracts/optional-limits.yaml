# Conditions that make an agent slow but not wrong. Each is recorded as a warning, and none stops it.
workspace:
  name: optional-limits
  root: ./project

  required-indexes:
    - path: knowledge/papers
    # A limit on latency is a probe with a short `timeout`. `url:` does the same for a service.
    - name: search-latency
      path: knowledge/papers
      tier: optional
      health:
        command: python3 search.py snapshots
        timeout: 500ms

  # A list lets each condition have its own tier.
  host:
    - {name: system, os: linux}
    - {name: scratch-space, min-tmp-space: 1GB, tier: optional}
