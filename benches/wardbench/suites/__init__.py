"""Every suite, in the order of the report."""

from . import (
    audit,
    builds,
    contracts,
    files,
    footprint,
    growth,
    large,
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
        teams,
        footprint,
        audit,
        contracts,
        growth,
    )
}
DEFAULT = [
    name for name in ALL if name not in (audit.SUITE.name, contracts.SUITE.name, growth.SUITE.name)
]
