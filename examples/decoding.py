"""Stochastic decoding beside centroid decoding, on a simulated picture.

A sender sees a grey level and may send only its cluster, one bit. A centroid decoder paints the
cluster's mean, so it has two greys. Iclust's decoder draws a level from q(i|c), so it has them all.

Usage: python decoding.py [FIGURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import arraywise as aw

rng = np.random.default_rng(0)
y, x = np.mgrid[-1:1:200j, -1:1:200j]
scene = x + 1.5 * np.cos(9 * np.hypot(x, y)) * np.exp(-2 * (x**2 + y**2))
# Every level is equally common, as Iclust takes its items to be.
LEVELS = 220
picture = scene.ravel().argsort().argsort().reshape(scene.shape) * LEVELS // scene.size

levels = np.arange(LEVELS)
distortion = (levels[:, None] - levels) ** 2
clusters = aw.cluster(distortion, k=2, similarity="distance", normalize=False)
sent = clusters.labels[picture]

level_given_cluster = clusters.item_given_cluster
centroid = (levels @ level_given_cluster)[sent]
stochastic = np.empty_like(picture)
for cluster, chances in enumerate(level_given_cluster.T):
    stochastic[sent == cluster] = rng.choice(levels, np.sum(sent == cluster), p=chances)

figure = Figure(figsize=(9, 3.4), layout="constrained")
images = {"original": picture, "stochastic": stochastic, "centroid": centroid}
for axes, (name, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
    greys, error = len(np.unique(image)), np.sqrt(np.mean((image - picture) ** 2))
    print(f"{name}: {greys} grey levels, RMS error {error:.1f}")
    axes.imshow(image, cmap="gray", vmin=0, vmax=LEVELS - 1)
    axes.set_title(f"{name}, {greys} greys")
    axes.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "decoding.png")
