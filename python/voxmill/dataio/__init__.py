"""The functions of `speechbrain.dataio.dataio`, and of PaddleSpeech's port of it.

Given PyTorch or Paddle tensors they return that framework's tensors; otherwise NumPy arrays.
"""

from ._arrays import (
    append_eos_token,
    convert_index_to_lab,
    length_to_mask,
    merge_char,
    prepend_bos_token,
    relative_time_to_absolute,
    split_word,
    to_doubleTensor,
    to_floatTensor,
    to_longTensor,
)
from ._audio import read_audio, read_audio_multichannel, write_audio
from ._files import (
    get_md5,
    load_pickle,
    load_pkl,
    read_kaldi_lab,
    save_md5,
    save_pkl,
    write_stdout,
    write_txt_file,
)
from ._manifests import IterativeCSVWriter, load_data_csv, load_data_json, merge_csvs

__all__ = [
    "IterativeCSVWriter",
    "append_eos_token",
    "convert_index_to_lab",
    "get_md5",
    "length_to_mask",
    "load_data_csv",
    "load_data_json",
    "load_pickle",
    "load_pkl",
    "merge_char",
    "merge_csvs",
    "prepend_bos_token",
    "read_audio",
    "read_audio_multichannel",
    "read_kaldi_lab",
    "relative_time_to_absolute",
    "save_md5",
    "save_pkl",
    "split_word",
    "to_doubleTensor",
    "to_floatTensor",
    "to_longTensor",
    "write_audio",
    "write_stdout",
    "write_txt_file",
]
