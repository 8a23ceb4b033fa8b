"""Writes the simulated example in this folder. None of it was measured.

300 proteins in 4 modules, in 12 control and 12 treated samples, as raw intensities. Low values
tend to be missing, 1% of the cells are spiked, and the sample treated_12 is noisy throughout.
"""

from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
PROTEINS, PER_GROUP, MODULES = 300, 12, 4

rng = np.random.default_rng(0)
groups = np.repeat(["control", "treated"], PER_GROUP)
samples = [f"{group}_{i % PER_GROUP + 1:02}" for i, group in enumerate(groups)]
proteins = [f"sim_{i + 1:03}" for i in range(PROTEINS)]
module = rng.integers(MODULES, size=PROTEINS)

activity = rng.normal(size=(MODULES, len(samples)))
activity[0] = 0.4 * activity[0] + np.where(groups == "treated", 1, -1)
log2 = rng.normal(24, 2, (PROTEINS, 1)) + rng.uniform(0.7, 1.4, (PROTEINS, 1)) * activity[module]
log2 += rng.normal(0, 0.25, log2.shape)
log2[:, -1] += rng.normal(0, 1.5, PROTEINS)
log2 += 4 * (rng.random(log2.shape) < 0.01)
is_missing = (log2 + rng.normal(0, 0.6, log2.shape) < 20.8) | (rng.random(log2.shape) < 0.03)

intensities = pd.DataFrame(np.exp2(log2), pd.Index(proteins, name="protein"), samples)
intensities.mask(is_missing).to_csv(
    HERE / "simulated.tsv", sep="\t", na_rep="NA", float_format="%.0f"
)
pd.DataFrame({"sample": samples, "group": groups}).to_csv(
    HERE / "simulated.samples.tsv", sep="\t", index=False
)
pd.DataFrame({"protein": proteins, "term": [f"module_{m + 1}" for m in module]}).to_csv(
    HERE / "simulated.terms.tsv", sep="\t", index=False
)
