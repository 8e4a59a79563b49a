from collections import Counter
from itertools import pairwise
from unittest import mock

import networkx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.morphology import skeletonize

from roadweave.network import skeleton
from roadweave.network.sketch import Sketch

LINKS = st.sets(st.tuples(st.integers(0, 13), st.integers(0, 13)).filter(lambda pair: pair[0] < pair[1]), max_size=16)


@settings(max_examples=300)
@given(LINKS)
def test_chains_use_every_link_once_and_stop_only_at_junctions_and_ends(links):
    xy = np.random.default_rng(0).random((14, 2))
    sketch = Sketch(xy, np.ones(14), np.ones(14), np.array([*links], int).reshape(-1, 2), np.zeros(len(links), bool))
    graph, chains = networkx.Graph(links), sketch.chains
    walks = [chains.vertices[start:stop].tolist() for start, stop in pairwise(chains.offsets)]
    assert Counter(tuple(sorted(step)) for walk in walks for step in pairwise(walk)) == Counter(links)
    for walk in walks:
        assert all(graph.degree[vertex] == 2 for vertex in walk[1:-1])
        assert walk[0] == walk[-1] or 2 not in (graph.degree[walk[0]], graph.degree[walk[-1]])
    assert np.isclose(chains.length_m.sum(), sum(np.linalg.norm(xy[a] - xy[b]) for a, b in links))


@given(st.integers(0, 10**6), st.sampled_from([1, 40, 300]))
def test_bands_of_skeleton_pixels_keep_the_junctions_ends_and_loops(seed, band_pixels):
    pixels = np.argwhere(skeletonize(gaussian_filter(np.random.default_rng(seed).normal(size=(90, 90)), 2) > 0))

    def topology():
        sketch = skeleton.sketch_of_pixels(pixels, 1, 3)
        stops = np.c_[sketch.xy, sketch.degree][sketch.degree != 2]
        return stops.tolist(), len(sketch.links) - len(sketch.xy)

    whole = topology()
    with mock.patch.object(skeleton, "BAND_PIXELS", band_pixels):
        assert topology() == whole
