"""The drop-in modules and a batch's derived tensors, against real Paddle."""

from references import frameworks_python
from support import command, python

IN_PADDLE = """
import numpy as np, paddle, voxmill
from voxmill import dataio, kaldi, librispeech, text

def same(tensors, arrays):
    if isinstance(arrays, tuple):
        return [same(*pair) for pair in zip(tensors, arrays, strict=True)]
    assert isinstance(tensors, paddle.Tensor), type(tensors)
    np.testing.assert_array_equal(tensors.numpy(), arrays, strict=True)

def in_paddle(value):
    if isinstance(value, list):
        return [in_paddle(item) for item in value]
    return paddle.to_tensor(value) if isinstance(value, np.ndarray) else value

labels, lengths = np.array([[1, 2, 9], [3, 9, 9]]), np.array([3, 1])
audio = np.linspace(-0.5, 0.5, 800, dtype=np.float32)
for function, *arguments in (
    (dataio.length_to_mask, lengths),
    (dataio.relative_time_to_absolute, np.zeros((2, 16001)), np.float32([0.37, 1.0]), 16000),
    (dataio.prepend_bos_token, labels, 7),
    (dataio.append_eos_token, labels, lengths, 7),
    (dataio.to_floatTensor, labels),
    (dataio.to_doubleTensor, labels),
    (dataio.to_longTensor, labels / -2),
    (text.pad_list, [audio, audio[:5]], -1.0),
    (text.pad_sequence, [labels, labels[:1]], False),
    (librispeech.collate_fn_pad, [[audio[None, :9], lengths], [audio[None], labels[0]]]),
    (librispeech.collate_fn_pad, [[lengths], [labels[0]]]),
):
    same(function(*in_paddle(arguments)), function(*arguments))

for dtype in (paddle.bool, "bool"):
    same(dataio.length_to_mask(in_paddle(lengths), 4, dtype), np.arange(4) < lengths[:, None])
assert dataio.convert_index_to_lab(in_paddle(labels), "_abc_____z") == [list("abz"), list("czz")]

learnt = paddle.to_tensor(audio, stop_gradient=False)
dataio.write_audio("a.wav", learnt, 8000)
np.testing.assert_allclose(dataio.read_audio("a.wav"), audio, atol=2**-15)
kaldi.write("ark:a.ark", {"a": learnt})
np.testing.assert_array_equal(dict(kaldi.read("ark:a.ark"))["a"], audio)
dataio.write_txt_file(in_paddle(labels), "labels.txt")
assert open("labels.txt").read() == "[1, 2, 9]\\n[3, 9, 9]\\n"

theirs, ours = (
    next(iter(voxmill.Loader("voxmill-demo/data", bos_eos=True, framework=name)))
    for name in ("paddle", "numpy")
)
for name in ("token_mask", "relative_input_lengths", "relative_token_lengths", "tokens_bos", "tokens_eos"):
    same(getattr(theirs, name), getattr(ours, name))
"""


def test_paddle_tensors_give_numpys_results_as_tensors(tmp_path):
    command("demo", cwd=tmp_path)
    python("-c", IN_PADDLE, interpreter=frameworks_python(), cwd=tmp_path)
