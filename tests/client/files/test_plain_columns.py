"""The quick split of plain text gives the cells of the csv module, or gives up."""

import random

from arraywise.files.delimited import DelimitedText
from arraywise.files.layout import Layout

CELLS = ["a", "1.5", "", "NA", "c ", "é", "#", "\ufeffx"]
QUOTED = ['"d"', '" e f"', '""', '"i,j"', '"k""l"']
ODD = [" b", ' "e"', 'g"h', '"m\nn"', '"o" ', "p\rq", "r,s", '"']


def test_it_agrees_with_the_csv_module_on_random_tables():
    rng, answered = random.Random(0), 0
    for _ in range(1500):
        width, end = rng.randint(1, 4), rng.choice(["\n", "\r\n"])
        cells = CELLS + rng.choice([[" b"], QUOTED, QUOTED + rng.sample(ODD, 2)])
        widths = [width if rng.random() < 0.9 else rng.randint(0, 5) for _ in range(4)]
        lines = [",".join(rng.choices(cells, k=count)) for count in widths]
        top = rng.choice([[], ["a title"], ["", '"two', 'lines",x,y,z,w,v']])
        text = DelimitedText((end.join(top + lines) + end * rng.randint(0, 3)).encode(), ",")
        if columns := text.plain_columns(len(top) + 1, width):
            answered += 1
            rows = Layout(None, len(top) + 1, width, []).body(text.rows())
            assert [list(row) for row in zip(*columns, strict=True)] == [r.cells for r in rows]
    assert answered > 300
