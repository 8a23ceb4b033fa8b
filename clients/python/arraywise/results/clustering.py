"""The result of `cluster`."""

from arraywise.results import AnalysisResult


class ClusterResult(AnalysisResult):
    """`labels` count from 0, with -1 for an unusable item; `membership` is items by clusters."""
