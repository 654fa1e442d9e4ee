import pickle

import numpy as np
import pytest

from voxmill import Ragged

ROWS = [[1, 2], [], [-3, 70_000, 1]]


def test_forms():
    ragged = Ragged(ROWS)
    assert ragged.values.dtype == ragged.offsets.dtype == np.int32
    assert (ragged.values.tolist(), ragged.offsets.tolist()) == ([1, 2, -3, 70_000, 1], [0, 2, 2, 5])
    assert ragged.tolist() == [row.tolist() for row in ragged] == ROWS and len(ragged) == 3
    assert ragged.pad(9).tolist() == [[1, 2, 9], [9, 9, 9], ROWS[2]] and Ragged([]).pad().shape == (0, 0)
    assert pickle.loads(pickle.dumps(ragged)) == ragged != Ragged([])


def test_picking():
    ragged = Ragged(ROWS)
    assert ragged[-1].tolist() == ragged[np.int64(2)].tolist() == ROWS[2]
    assert ragged[[2, -1, 0, 0]].tolist() == [ROWS[2], [], [1, 2], [1, 2]]
    assert ragged[::-1] == ragged[np.array([2, 1, 0])]
    assert ragged[Ragged([[0, -1, 0], []])].tolist() == [[1, 2, 1, 2], []]
    for index in (3, -4, [3], [-2]):
        with pytest.raises(IndexError):
            ragged[index]


@pytest.mark.parametrize("offsets", [[], [0, 1], [0, -1, 2], [1, 2]])
def test_bad_offsets(offsets):
    with pytest.raises(ValueError, match="offsets"):
        Ragged([7, 8], offsets)
