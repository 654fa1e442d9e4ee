"""What to say about a keyword that a function does not have."""

import difflib
from collections.abc import Collection, Sequence

from . import _option_tables as tables
from .errors import UnknownOptionError

#: Our options, with what PyTorch, Lhotse, NeMo, transformers, datasets and librosa call them. Where a
#: name is listed twice, the first option that the function has is meant.
_FOREIGN_NAMES = {
    "threads": "num_workers num_proc num_jobs n_jobs nj workers num_threads n_threads max_workers",
    "max_utterances": "max_cuts max_batch_size max_sentences max_batch_ex",
    "max_duration": "batch_duration max_batch_duration max_batch_length max_batch_len",
    "batch_size": "bs batch per_device_train_batch_size",
    "sample_rate": "sampling_rate sr fs rate target_sr target_sample_rate samplerate",
    "from_rate": "orig_sr orig_freq in_rate",
    "to_rate": "target_sr new_freq out_rate",
    "num_mel_bins": "n_mels num_mels num_filters feature_size mel_bins nfilt",
    "num_ceps": "n_mfcc num_mfcc",
    "low_freq": "fmin f_min",
    "high_freq": "fmax f_max",
    "window_type": "window window_fn",
    "win_length": "window_size win_size",
    "hop_length": "hop_size",
    "preemphasis_coefficient": "preemph preemphasis",
    "world_size": "num_replicas num_shards",
    "rank": "global_rank shard_id",
    "seed": "generator random_seed random_state shuffle_seed",
    "speed": "speed_perturb perturb_speed",
    "spec_augment": "specaugment spec_aug enable_spec_aug",
    "features": "feature_extractor extractor input_strategy",
    "framework": "return_tensors",
    "pad_id": "pad_token_id",
    "audio_root": "data_dir data_folder root",
    "start": "frame_offset offset",
    "stop": "num_frames frames end",
    "vocab_size": "n_vocab",
    "overwrite": "force exist_ok",
    "split": "splits subset",
    "splits": "split subset",
}
#: A loader's answers to the keywords that it has no use for.
_LOADER_ADVICE = {
    "batch_sampler sampler": "it plans its own batches: see batch_size=, max_duration= and shuffle=",
    "collate_fn": "it pads its own batches: choose their arrays with streams= or fields=, or use transform=",
    "prefetch_factor persistent_workers worker_init_fn multiprocessing_context": (
        "its threads work ahead by themselves: see threads="
    ),
    "num_buckets bucket_duration_bins buffer_size shuffle_buffer_size": (
        "it sorts by length with no buckets or buffer to size: see max_duration= and shuffle="
    ),
    "min_duration": "choose the rows first, with Manifest.filter(min_duration=...)",
}


def _ours(name: str, known: Collection[str]) -> str | None:
    """The option among `known` that is `name`, or that other tools call so."""
    meant = [name, *(ours for ours, theirs in _FOREIGN_NAMES.items() if name in theirs.split())]
    return next((ours for ours in meant if ours in known), None)


def _advice(title: str, name: str, known: Collection[str]) -> str:
    if ours := _ours(name, known):
        return f"use {ours}="
    if "shuffle" in known:
        for names, advice in _LOADER_ADVICE.items():
            if name in names.split():
                # A loader of text lacks some of the options that these name.
                named = {word.rstrip(",=") for word in advice.split() if word.rstrip(",").endswith("=")}
                return advice if named <= set(known) else advice.partition(":")[0]
    if "features" in known and (ours := _ours(name, tables.STRUCTS["FeatureOptions"])):
        return f"use features=voxmill.Fbank({ours}=...)"
    if close := difflib.get_close_matches(name.lower().replace("-", "_"), known, n=1, cutoff=0.7):
        return f"did you mean {close[0]}=?"
    return f"help({title}) lists those that it has"


def refusal(title: str, unknown: Sequence[str], known: Collection[str]) -> UnknownOptionError:
    """The error for giving the keywords `unknown` to `title`, whose parameters are `known`."""
    known = [name for name in known if name != "self"]
    lines = (f"{title} has no option {name!r}; {_advice(title, name, known)}" for name in unknown)
    return UnknownOptionError("\n".join(lines))
