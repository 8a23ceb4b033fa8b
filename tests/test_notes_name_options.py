"""Every sentence of the plugins and the engine marks its options, so that clients respell them."""

import ast
import re
from pathlib import Path

from arraywise_core import Matrix, Request
from arraywise_core.spelling import respelled
from arraywise_engine.engine import Engine

ROOT = Path(__file__).parents[1]
FOLDERS = ("plugins/arraywise_plugins", "server/arraywise_engine")
DESCRIBED = [info for info in Engine().describe() if info.package == "arraywise"]
OPTIONS = {name for info in DESCRIBED for name in info.schema["properties"]}
FIELDS = {output.name for info in DESCRIBED for output in info.outputs}
ARGUMENTS = {"groups", "batches", "covariates", "annotations"}
ANY = "|".join(OPTIONS | ARGUMENTS)
UNMARKED = re.compile(
    rf"\b(?!k = )(?:{ANY}) ?=(?!=)"
    rf"|(?<!['/.])\b(?:{'|'.join(name for name in OPTIONS - FIELDS if '_' in name)})\b"
    rf"|\b(?:[Ss]et|[Gg]ive|[Rr]aise|option|it in|them in|them as) (?:{ANY})\b"
    r"| --[a-z]"
)


def sentences(path):
    """Texts with a space, but for docstrings and what declares an option or an output."""
    tree, declared = ast.parse(path.read_text("utf-8")), set()
    for node in ast.walk(tree):
        is_declaration = isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
            *("Field", "Output", "_for_page"),
        )
        if is_declaration or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            declared.update(ast.walk(node))
        elif isinstance(node, ast.JoinedStr):
            declared.update(node.values)
    for node in set(ast.walk(tree)) - declared:
        if isinstance(node, ast.Constant | ast.JoinedStr):
            parts = getattr(node, "values", [node])
            text = "".join(str(p.value) if isinstance(p, ast.Constant) else "0" for p in parts)
            if " " in text:
                yield node.lineno, text


def test_no_option_is_left_in_pythons_spelling():
    request, faults = Request("tool", Matrix([[0.0]]), client="shell"), []
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        for line, text in sentences(path) if path.name != "outputs.py" else ():
            is_unknown = "`" in respelled(text.replace("`0", "`k"), request, OPTIONS)
            if is_unknown or UNMARKED.search(re.sub("`.*?`", "", text)):
                faults.append(f"{path.relative_to(ROOT)}:{line}: {text}")
    assert not faults, "\n".join(sorted(faults))
