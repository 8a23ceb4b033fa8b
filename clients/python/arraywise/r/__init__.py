"""The rpy2 bridge: R objects in the Python API, the analyses in embedded R, and R as a plugin.

Importing it does not start R.
"""

from arraywise.r.bridge import attach, call, function
from arraywise.r.plugins import RClusterer, RDecomposer, RImputer

__all__ = ["RClusterer", "RDecomposer", "RImputer", "attach", "call", "function"]
