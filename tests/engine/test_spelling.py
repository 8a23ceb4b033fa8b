"""Notes and errors name options as the client that shows them does."""

import numpy as np
import pytest
from click.testing import CliRunner

import arraywise as aw
from arraywise.cli import main
from arraywise_core import Findings, InputError, Matrix, Options, Request, Tool
from arraywise_core.spelling import respelled
from arraywise_engine.engine import Engine
from arraywise_engine.registry import Registry

X = Matrix(np.ones((2, 2)))


def shown(text, client, matrix=X):
    return respelled(text, Request("tool", matrix, client=client), ["max_sweeps"])


@pytest.mark.parametrize(
    ("written", "python", "r", "shell"),
    [
        ("`assign_all=True`", "assign_all=True", "assign_all = TRUE", "--assign-all"),
        ("`drift=False`", "drift=False", "drift = FALSE", "--no-drift"),
        ('`center="both"`', "center='both'", 'center = "both"', "--center both"),
        ("`k=None`", "k=None", "k = NULL", "--k none"),
        ("`pair=['a b', 'c']`", "pair=['a b', 'c']", 'pair = c("a b", "c")', "--pair 'a b,c'"),
        ("`groups=False`", "groups=False", "groups = FALSE", "--ignore-design"),
        ("`max_sweeps`", "max_sweeps", "max_sweeps", "--max-sweeps"),
        ("`batches`", "batches", "batches", "--batches"),
        ("`robust_svd()`", "aw.robust_svd()", "aw_robust_svd()", "arraywise svd"),
        *((same,) * 4 for same in ("`completed`", "`a=b`", "`pip install x`", "`other()`")),
    ],
)
def test_each_client_reads_its_own_spelling(written, python, r, shell):
    for client, expected in {"python": python, "r": r, "shell": shell}.items():
        assert shown(f"A row's fine. Use {written}.", client) == f"A row's fine. Use {expected}."


def test_advice_that_a_client_cannot_follow_is_left_out():
    note = "Row 'a. b' is low. Mark its gaps in `at_random`. Or set `k=2`."
    assert shown(note, "shell") == "Row 'a. b' is low. Or set --k 2."
    assert shown(note, "r") == "Row 'a. b' is low. Mark its gaps in at_random. Or set k = 2."
    assert respelled(note, Request("apply", X, client="shell"), ["axis"]) == "Row 'a. b' is low."


def test_users_text_stays_as_it_is():
    named = Matrix(X.values, ("`k=3`", "b"), groups=("`at_random` up", "`batches`"))
    note = "`k=3` and '`k=4`' differ in `at_random` up less `batches`; set `k=5`."
    assert shown(note, "shell", named) == note.replace("`k=5`", "--k 5")


class AdviceOptions(Options):
    be_strict: bool = False


class Advice(Tool):
    name, options = "advice", AdviceOptions

    def run(self, matrix, options, call):
        if options.be_strict:
            raise InputError("try `be_strict=False`")
        return Findings(notes=["Try `be_strict`.", "Give `at_random`."])


class Relay(Tool):
    name, options = "relay", Options

    def run(self, matrix, options, call):
        return Findings(notes=call.run(Request("tool", matrix, "advice")).notes)


def test_any_plugin_gets_it_also_as_a_step_of_another():
    engine = Engine(Registry([Advice(), Relay()]))
    for tool in ("advice", "relay"):
        assert engine.run(Request("tool", X, tool, client="shell")).notes == ["Try --be-strict."]
    with pytest.raises(InputError, match=r"^try be_strict = FALSE$"):
        engine.run(Request("tool", X, "advice", {"be_strict": True}, client="r"))
    with pytest.raises(InputError, match=r"its options are: --be-strict$"):
        engine.validate(Request("tool", X, "advice", {"x": 1}, client="shell"))


def test_the_reader_speaks_to_its_caller(tmp_path):
    path = tmp_path / "x.tsv"
    path.write_bytes("gène\ta\tb\nx\t1\t2\n".encode("cp1252"))
    assert "--encoding cp1252" in CliRunner().invoke(main, ["inspect", str(path)]).output
    with pytest.raises(InputError, match="encoding='cp1252'"):
        aw.read_matrix(path)
