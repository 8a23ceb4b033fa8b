"""Runs every example in the docs, as a reader would type them.

The blocks of one language on one page make one script, which runs in a folder that holds a copy of
examples/ and proto/. A block right after `<!-- not run: REASON -->` is left out.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from servers import running_server

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]*-->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"python": [sys.executable], "sh": ["bash", "-euo", "pipefail"], "r": ["Rscript"]}
DEFAULT_ADDRESS = "127.0.0.1:50051"


def scripts():
    for page in PAGES:
        blocks = BLOCK.findall(page.read_text())
        for language in INTERPRETERS:
            script = "\n".join(code for skip, tag, code in blocks if tag == language and not skip)
            if script:
                yield pytest.param(language, script, id=f"{page.name}-{language}")


def skip_unless_installed(language, script):
    for program in ("grpcurl", "node", "npm"):
        if re.search(rf"\b{program} ", script) and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    if language == "r" or "Rscript" in script or "rpy2" in script:
        probe = ["Rscript", "-e", "library(arraywise)"]
        if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
            pytest.skip("the R side is not installed; run: make r")
    if "rpy2" in script:
        pytest.importorskip("rpy2")


@pytest.mark.parametrize(("language", "script"), list(scripts()))
def test_examples_run(language, script, tmp_path):
    skip_unless_installed(language, script)
    for folder in ("examples", "proto"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with ExitStack() as stack:
        if DEFAULT_ADDRESS in script:
            script = script.replace(DEFAULT_ADDRESS, stack.enter_context(running_server()).address)
        (tmp_path / "example").write_text(script)
        run = subprocess.run(
            [*INTERPRETERS[language], "example"],
            cwd=tmp_path,
            env={**os.environ, "PATH": path, "MPLBACKEND": "agg"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]


def test_the_readme_quotes_what_its_command_prints(tmp_path):
    blocks = [(tag, code) for skip, tag, code in BLOCK.findall(PAGES[0].read_text()) if not skip]
    (_, command), (tag, quoted) = blocks[:2]
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=lambda *_: ["node"])
    words = [sys.executable, "-m", *command.split()]
    printed = subprocess.check_output(words, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
    assert tag == "text"
    # Lines are wrapped to the terminal's width.
    printed, parts = " ".join(printed.split()), " ".join(quoted.split()).split(" ... ")
    assert [part for part in parts if part not in printed] == []


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []
