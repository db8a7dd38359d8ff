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


def test_a_table_of_several_blocks_is_compared_with_itself(device):
    table = np.random.default_rng(0).random((300, 64))
    np.testing.assert_allclose(manhattan(table, table), cdist(table, table, "cityblock"), rtol=1e-5)
    bits, flags = np.packbits(table < 0.3, 1), 1 * (table < 0.3)
    np.testing.assert_array_equal(shared_bits(bits, bits), flags @ flags.T)
