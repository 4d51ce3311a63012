"""What a family of robots says about its plots, and finding the family of a log."""

from __future__ import annotations

from robot_dynamics.core import registry
from robot_dynamics.results.charts.chart import Sections
from robot_dynamics.results.data import LogData


class FamilyCharts:
    """The members of a `Family` that need only a log, and no model."""

    log_series: tuple[str, ...] = ()  # Those of the truth that mark a log which names no family.
    steers_body = True  # Whether its references say where its body should be.

    @staticmethod
    def charts(log: LogData) -> Sections:
        """Return the sections that it adds to the report of one robot, or replaces there."""
        return {}


def family_of_log(log: LogData) -> type[FamilyCharts]:
    """Return a log's family. A stored log is only data, so it never names a class to import."""
    names = registry.TYPES["family"]
    if log.family in names:
        return registry.lookup("family", log.family, FamilyCharts)
    kinds = [registry.lookup("family", name, FamilyCharts) for name in names if log.family != ""]
    fitting = [kind for kind in kinds if kind.log_series and {*kind.log_series} <= {*log.truth}]
    return max(fitting, key=lambda kind: len(kind.log_series), default=FamilyCharts)
