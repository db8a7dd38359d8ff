import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dymag_ode.kernels.distances import manhattan, shared_bits

pytestmark = pytest.mark.parametrize("device", ["cpu", "torch-twins"], indirect=True)


def test_shared_bits_are_counted_for_every_pair(device):
    left, right = (np.random.default_rng(rows).random((rows, 4160)) < 0.3 for rows in (19, 5))
    found = shared_bits(np.packbits(left, 1), np.packbits(right, 1))
    np.testing.assert_array_equal(found, (left[:, None] & right).sum(2))


def test_manhattan_distances_are_scipys(device):
    left, right = (np.random.default_rng(rows).normal(size=(rows, 37)) for rows in (19, 5))
    np.testing.assert_allclose(manhattan(left, right), cdist(left, right, "cityblock"), rtol=1e-5)
