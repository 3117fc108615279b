import gzip
import json
import pickle

import numpy as np
import pytest

from slurm_advisor.errors import InputError
from slurm_advisor.formats import weights_file
from slurm_advisor.formats.weights_file import LearnedWeights, read_weights, write_weights

ARRAYS = {
    "w": np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32),
    "b": np.zeros(4, np.float32),
}


@pytest.fixture
def path(tmp_path):
    write_weights(tmp_path / "model.json", LearnedWeights("toy", ARRAYS, {"seed": 7}))
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        gzip.compress,
        lambda data: data.replace(b"0.0,", b"0,"),
        lambda data: json.dumps(json.loads(data), indent=2, sort_keys=True).encode("utf-16"),
    ],
)
def test_weights_come_back_to_the_bit(path, resave):
    path.write_bytes(resave(path.read_bytes()))
    read = read_weights(path, "toy")
    assert read.metadata == {"seed": 7}
    assert {name: (a.shape, a.tobytes()) for name, a in read.arrays.items()} == {
        name: (a.shape, a.tobytes()) for name, a in ARRAYS.items()
    }


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-40], "cut off"),
        (lambda data: data.replace(b'"seed":7', b'"seed":8'), "checksum"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "version 2 is newer"),
        (lambda data: b"", "not a file of weights"),
        (lambda data: b"[" * 100_000, "not a file of weights"),
        (lambda data: b'{"jobs": []}', "not a file of weights"),
        (lambda data: pickle.dumps(ARRAYS), "not a file of weights"),
        (lambda data: data + b" " * weights_file.MAX_BYTES, "limit of 16 MiB"),
    ],
)
def test_a_bad_file_gets_one_line(path, spoil, cause):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=f"^{path}: .*{cause}.*$"):
        read_weights(path, "toy")


def test_weights_for_another_method_are_refused(path):
    with pytest.raises(InputError, match="for 'toy', not 'hits'"):
        read_weights(path, "hits")


@pytest.mark.parametrize(
    "array",
    [[], {"shape": [2], "values": [1]}, {"shape": [1], "values": [1e99]}, {"shape": 1}],
)
def test_a_right_checksum_does_not_excuse_a_wrong_array(path, array):
    content = {"kind": "toy", "metadata": {}, "arrays": {"w": array}}
    content["sha256"] = weights_file._checksum(content)
    path.write_text(json.dumps(json.loads(path.read_text()) | content))
    with pytest.raises(InputError, match=r"arrays\.w: should be finite numbers"):
        read_weights(path, "toy")
