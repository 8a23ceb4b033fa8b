import numpy as np
import pytest

from arraywise.conformance import ConformanceError, check_plugin, checks_for
from arraywise.embedded import default_session
from arraywise_core import Array, Imputation, Imputer, InputError, Output, Plugin

# These report times, take markers that have no gaps or a table with headings, or take long.
TOOLS_LEFT_OUT = {
    "sample_columns",
    "cluster_markers",
    "discriminate",
    "compare",
    "analyze",
    "error_curves",
}
QUICKER = {"forest": {"trees": 3, "rounds": 1}, "iterative": {"rounds": 1}, "tradeoff": {"k": 3}}
BUILT_INS = [
    info.name
    for info in default_session.describe()
    if info.package == "arraywise" and info.name not in TOOLS_LEFT_OUT
]
CHECKS = [check for name in BUILT_INS for check in checks_for(name, **QUICKER.get(name, {}))]


@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_built_in_conforms(check):
    check()


class Lowest(Imputer):
    """Fills with the lowest value, which is sound for censored gaps and poor for random ones."""

    name = "lowest"

    def impute(self, matrix, options, context):
        lowest = np.nanmin(matrix.values)
        arrays = {"lowest": Array(np.array([lowest]), ("one",))}
        return Imputation(np.full(matrix.shape, lowest), arrays=arrays, state={"x": np.ones(1)})


def test_an_imputer_for_censored_gaps_passes():
    check_plugin(Lowest())


def refuse(*_):
    raise InputError("not today")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"impute_new": refuse}, "imputes new data: it refuses both"),
        ({"impute_new": lambda *_: 1 / 0}, "imputes new data: .*ZeroDivisionError"),
        ({"impute_new": lambda _, m, x, a, c: Imputation(np.zeros(x.shape))}, "its error is"),
        ({"draw": lambda _, m, x, n, c: np.full((n, *x.shape), 18)}, "draws are all the same"),
        ({"impute": lambda _, x, o, c: Imputation(np.zeros(x.shape))}, "planted answer"),
        ({"outputs": (Output("other", "", "text", "A word."),)}, "'lowest', which is not among"),
        ({"outputs": (Output("lowest", "row", "double", "A number."),)}, "declared over 'row'"),
        ({"outputs": (Output("lowest", "one", "text", "A number."),)}, "declared as text"),
    ],
)
def test_one_fault_fails_one_check(fault, words):
    with pytest.raises(ConformanceError, match=words) as caught:
        check_plugin(type("Faulty", (Lowest,), {"__doc__": "Faulty.", **fault})())
    assert len(str(caught.value).splitlines()) == 1


@pytest.mark.parametrize(("name", "operation"), [("pca", "project"), ("iclust-pairwise", "assign")])
def test_an_operation_that_always_raises_fails(name, operation):
    sound = type(default_session.engine.registry.find(name, Plugin))
    with pytest.raises(ConformanceError, match="not today"):
        checks_for(type("Faulty", (sound,), {operation: refuse})())[-1]()


def test_a_careless_plugin_fails_each_check_that_it_should():
    class Careless(Imputer):
        name = "careless"
        outputs = (Output("missing", "", "text", "Wrongly declared."),)

        def impute(self, matrix, options, context):
            assert matrix.shape[0] > matrix.shape[1]
            return Imputation(np.random.normal(0, 5, matrix.shape))  # noqa: NPY002

    with pytest.raises(ConformanceError) as caught:
        check_plugin(Careless())
    assert len(str(caught.value).splitlines()) == len(checks_for(Careless()))
