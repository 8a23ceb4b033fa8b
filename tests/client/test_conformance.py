import numpy as np
import pytest

from arraywise.conformance import ConformanceError, check_plugin, checks_for
from arraywise_core import Imputation, Imputer

BUILT_INS = ["bayes-spectral", "lts-rsvd", "iclust-pairwise", "iclust-triplet"]


@pytest.mark.parametrize("check", [c for name in BUILT_INS for c in checks_for(name)], ids=str)
def test_built_in_conforms(check):
    check()


def test_a_careless_plugin_fails_each_check_that_it_should():
    class Careless(Imputer):
        name = "careless"

        def impute(self, matrix, options, context):
            assert matrix.shape[0] > matrix.shape[1]
            return Imputation(np.random.normal(0, 5, matrix.shape))  # noqa: NPY002

    with pytest.raises(ConformanceError) as caught:
        check_plugin(Careless())
    assert len(str(caught.value).splitlines()) == len(checks_for(Careless()))
