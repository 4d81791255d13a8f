"""Every suite, in the order of the report."""

from . import builds, files, footprint, growth, large, session, snapshots, teams

ALL = {
    module.SUITE.name: module.SUITE
    for module in (files, builds, large, snapshots, session, teams, footprint, growth)
}
DEFAULT = [name for name in ALL if name != growth.SUITE.name]
