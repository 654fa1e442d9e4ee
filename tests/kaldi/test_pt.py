"""torch.save files, without PyTorch."""

import pickle
import zipfile

import numpy as np
import pytest

from voxmill import pt


def archive(path, pickled):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("any/data.pkl", pickled)
    return path


def test_a_round_trip(tmp_path):
    plain = {"n": [2**40, -1, 0.5, None, True], 3: ("é", {})}
    pt.save([plain, np.arange(6, dtype=np.int16).reshape(2, 3).T], tmp_path / "a.pt")
    found, array = pt.load(tmp_path / "a.pt")
    assert (found, array.dtype, array.tolist()) == (plain, np.int16, [[0, 3], [1, 4], [2, 5]])


@pytest.mark.parametrize("protocol", [2, 4])
def test_any_other_global_is_refused(protocol, tmp_path):
    path = archive(tmp_path / "a.pt", pickle.dumps({"a": complex(1, 2)}, protocol))
    with pytest.raises(ValueError, match=r"a.pt: data.pkl, byte \d+: it names the global .*complex"):
        pt.load(path)


def test_a_small_file_cannot_unfold_without_end(tmp_path):
    doubled, circular = [], []
    circular.append(circular)
    for _ in range(50):
        doubled = [doubled, doubled]
    for value, message in ((doubled, "unfolds"), (circular, "nested")):
        with pytest.raises(ValueError, match=message):
            pt.load(archive(tmp_path / "a.pt", pickle.dumps(value, 2)))


def test_other_files_are_named(tmp_path):
    for contents, message in ((pickle.dumps(1, 2), "before PyTorch 1.6"), (b"PK\x03\x04", "not a whole")):
        (tmp_path / "a.pt").write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            pt.load(tmp_path / "a.pt")
