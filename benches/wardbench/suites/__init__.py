"""Every suite, in the order of the report."""

from . import (
    audit,
    builds,
    commands,
    console,
    contracts,
    files,
    fleet,
    footprint,
    growth,
    hooks,
    large,
    profile,
    remote,
    sdk,
    session,
    ship,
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
        commands,
        teams,
        fleet,
        remote,
        ship,
        footprint,
        audit,
        console,
        contracts,
        growth,
        profile,
    )
}
ON_REQUEST = {module.SUITE.name for module in (audit, console, contracts, growth, profile)}
DEFAULT = [name for name in ALL if name not in ON_REQUEST]
