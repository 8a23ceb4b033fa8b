"""The page in a real browser, for a file whose names look like markup and mathematics."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from arraywise.cli import main
from planted import named, planted

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"
SAMPLE, GROUP, TERM = r"<b>$\nope$</b> 試料", "_$a$ & <i>", "<script>document.title=1</script>"

# The report may run no script, so a page around it looks inside.
FRAME = """<iframe src="out/report.html" width="%d" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.querySelector('pre').textContent = JSON.stringify({
    headings: all('h2').map((heading) => heading.textContent),
    text: page.body.innerText,
    markup: all('script, b, i').length,
    widths: all('img').map((image) => image.naturalWidth && image.width),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    links: all('a').map((link) => link.getAttribute('href')),
    ids: all('[id]').map((element) => '#' + element.id),
  })"></iframe><pre></pre>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    x, _, module = planted(columns=24)
    x[:, 0] += np.random.default_rng(1).normal(0, 3, len(x))
    frame = named(x).rename(columns={"s0": SAMPLE})
    groups = pd.Series([GROUP, "other"] * 12, frame.columns.rename("sample"), name="group")
    terms = pd.Series(np.array([TERM, "b", "c"])[module], frame.index.rename("gene"), name="term")
    words = ["analyze", str(folder / "<u>x.tsv"), "-o", str(folder / "out"), "-k", "3"]
    frame.to_csv(words[1], sep="\t")
    for flag, side_table in (("groups", groups), ("annotations", terms)):
        side_table.to_csv(folder / f"{flag}.tsv", sep="\t")
        words += [f"--{flag}", str(folder / f"{flag}.tsv")]
    outcome = CliRunner().invoke(main, words, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return folder


def open_in_browser(folder, width, profile):
    """What the frame saw, and every path that the browser asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *details):
            asked.append(self.path)

    (folder / "frame.html").write_text(FRAME % width)
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/frame.html"
        command = [
            BROWSER,
            *QUIET.split(),
            *as_root,
            f"--user-data-dir={profile}",
            "--dump-dom",
            url,
        ]
        try:
            dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
        finally:
            server.shutdown()
    return json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", dom.decode(), re.S)[1])), asked


@pytest.mark.skipif(BROWSER is None, reason="neither Chromium nor Chrome is on PATH")
@pytest.mark.parametrize("width", [1200, 420])
def test_the_page_shows_whole_by_itself(folder, width, tmp_path):
    seen, asked = open_in_browser(folder, width, tmp_path)
    assert set(asked) - {"/favicon.ico"} == {"/frame.html", "/out/report.html"}
    assert seen["headings"][0] == "Findings"
    assert len(seen["widths"]) == 17
    assert min(seen["widths"]) > 300
    assert seen["overflow"] == 0
    assert seen["markup"] == 0
    for name in (SAMPLE, GROUP, TERM, "<u>x.tsv"):
        assert name in seen["text"]
    for link in seen["links"]:
        assert link in seen["ids"] or (folder / "out" / link).is_file()


def test_names_stay_text_in_the_figures(folder):
    sources = re.findall(r'base64,([^"]*)"', (folder / "out/report.html").read_text())
    texts = {
        text for s in sources for text in ElementTree.fromstring(base64.b64decode(s)).itertext()
    }
    assert {SAMPLE, GROUP} <= texts
