"""Every suite, in the order of the report."""

from . import (
    audit,
    builds,
    console,
    contracts,
    files,
    fleet,
    footprint,
    growth,
    hooks,
    large,
    remote,
    sdk,
    session,
    snapshots,
    teams,
    workflow,
)

ALL = {
    module.SUITE.name: module.SUITE
    for module in (
        files,
        builds,
        large,
        snapshots,
        session,
        workflow,
        hooks,
        sdk,
        teams,
        fleet,
        remote,
        footprint,
        audit,
        console,
        contracts,
        growth,
    )
}
DEFAULT = [
    name
    for name in ALL
    if name not in (audit.SUITE.name, console.SUITE.name, contracts.SUITE.name, growth.SUITE.name)
]
