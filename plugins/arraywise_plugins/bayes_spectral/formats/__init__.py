"""A model as plain arrays. They describe the matrix, or its transpose if `is_wide`.

version_1.py and version_2.py declare the arrays, and import no kernel. saving.py reads and writes.
"""

from collections.abc import Iterator

from arraywise_core import Model, Stored
from arraywise_plugins.bayes_spectral.formats import version_1, version_2


def arrays_of(model: Model) -> Iterator[Stored]:
    return version_1.arrays_of(model) if model.format_version == 1 else version_2.arrays_of(model)
