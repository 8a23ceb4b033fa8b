"""Why a cell is missing: the one account that imputation and testing share.

Feature i has the value x in sample j, which belongs to the block b (a plex, plate or study).

    P(i is lost from all of b)  = loss_rate[b]
    P(x is seen | i is not lost) = (1 - chance[j]) * Phi((x - limit) / width)

The limit is the sample's, or the feature's plus a shift for the sample; a failed run has its own.
This is a selection model (Heckman 1979; Little and Rubin 2019, chapter 15) with a probit link.

    detection.py  the second line, its likelihood, and what a gap then says of its value
    curve.py      fits it
    evidence.py   whether the gaps depend on the values at all, and on whose limit
    patterns.py   the likelihood of a feature's whole pattern of gaps, with the first line
    blocks.py     blocks found from the gaps
"""

from arraywise_plugins.missingness.detection import Detection
from arraywise_plugins.missingness.patterns import Missingness

__all__ = ["Detection", "Missingness"]
