"""Signatures, help, suggestions and result types."""

import importlib
import inspect
import pickle
import pydoc
import re
import types
import typing

import pytest

import voxmill
from support import ROOT, command, python
from voxmill import results, streams
from voxmill.errors import OptionError
from voxmill.kaldi import store_features
from voxmill.lexicon import prepare_lang, prepare_lang_bpe
from voxmill.text import build_vocab

Manifest, Tokenizer = voxmill.Manifest, voxmill.Tokenizer
#: Each function, with its command and those of the command's flags that it has no use for.
COMMANDS = {
    voxmill.prepare: ("prepare", ""),
    voxmill.check: ("check", ""),
    voxmill.stats: ("stats", ""),
    voxmill.pack: ("pack", ""),
    store_features: ("features", ""),
    build_vocab: ("vocab", ""),
    prepare_lang: ("lang phone", ""),
    prepare_lang_bpe: ("lang bpe", ""),
    voxmill.Loader: ("epoch", "epoch epochs html overwrite"),
}
KEYWORDS = {
    "column": "columns",
    "default": "defaults",
    "from": "from_",
    "stream": "streams",
    "var": "variables",
}


def public_callables():
    for module in ["", ".dsp", ".kaldi", ".lexicon", ".streams", ".text"]:
        for name, value in vars(importlib.import_module(f"voxmill{module}")).items():
            is_ours = callable(value) and (getattr(value, "__module__", "") or "").startswith("voxmill")
            if is_ours and not name.startswith("_"):
                yield value
    for owner in Manifest, Tokenizer:
        yield from filter(callable, (getattr(owner, name) for name in dir(owner) if not name.startswith("_")))


def test_the_generated_files_are_up_to_date():
    assert python(ROOT / "scripts/generate.py", "--check").stderr == ""


def test_no_public_function_hides_its_keywords():
    hidden = []
    for function in public_callables():
        if inspect.isclass(function) and not inspect.isfunction(function.__init__):
            continue
        kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
        hidden += [function] * (inspect.Parameter.VAR_KEYWORD in kinds)
    assert hidden == []


@pytest.mark.parametrize("function", COMMANDS, ids=lambda function: function.__name__)
def test_every_flag_is_in_the_signature_and_the_help(function):
    words, unused = COMMANDS[function]
    flags = re.findall(r"^ +(?:-\w, )?--([\w-]+)", command(*words.split(), "--help").stdout, re.MULTILINE)
    names = {KEYWORDS.get(flag, flag.replace("-", "_")) for flag in flags} - {"help", "json", *unused.split()}
    assert len(names) > 5 and names <= set(inspect.signature(function).parameters)
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert {name for name in names if f"  {name}: " not in shown} <= {"lexicon", "tokenizer"}
    assert not re.search(r"\s--[a-z]", shown.partition("Options:")[2])


def test_defaults_and_descriptions_are_those_of_rust():
    parameters = inspect.signature(voxmill.Loader).parameters
    assert [parameters[name].default for name in ("shuffle", "max_skips", "max_duration")] == [True, 100, ...]
    assert "seed: The seed of every random choice. Default: 0." in voxmill.Loader.__doc__
    assert inspect.signature(Tokenizer.train).parameters["character_coverage"].default == 0.9995
    assert "Default: the preset's" in voxmill.Mfcc.__doc__
    assert "mono: Average the channels" in voxmill.read_audio.__doc__


def test_only_what_was_given_is_passed_on(manifest):
    assert voxmill.Fbank("whisper", dither=0.0).options["mel_scale"] == "slaney"
    assert voxmill.Fbank("whisper", mel_scale=...).options["mel_scale"] == "slaney"
    assert len(voxmill.Loader(manifest, max_duration=...)) == 1
    with pytest.raises(OptionError, match="batches have no limit"):
        voxmill.Loader(manifest, max_duration=None)


def test_every_default_in_a_signature_can_be_given(manifest):
    for function in Manifest.read, voxmill.Loader, voxmill.stats:
        parameters = inspect.signature(function).parameters.values()
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        assert len(function(manifest, **defaults)) == len(function(manifest))


def test_aliases_are_still_taken(manifest):
    assert voxmill.Fbank(frame_length=20, sample_frequency=8000).options["frame_length_ms"] == 20
    assert len(Manifest.read(manifest, **{"from": "jsonl"})) == 12


def test_functions_and_their_results_pickle(manifest):
    for function in *COMMANDS, Manifest.read, Manifest.filter, Tokenizer.train, voxmill.read_audio:
        assert pickle.loads(pickle.dumps(function)) is function
    few = Manifest.read(manifest, from_="jsonl").filter(limit=3)
    assert list(pickle.loads(pickle.dumps(few))) == list(few)


def test_importing_does_no_work_on_schemas_or_signatures():
    program = """
import inspect, sys
import numpy
inspect.signature = None
import voxmill
print(sorted({"voxmill.options", "voxmill.results", "voxmill._suggestions"} & set(sys.modules)))
"""
    assert python("-c", program).stdout == "[]\n"


@pytest.mark.parametrize(
    "function, keyword, advice",
    [
        (voxmill.Loader, "num_workers", "use threads="),
        (voxmill.Loader, "max_cuts", "use max_utterances="),
        (voxmill.Loader, "max_durations", "did you mean max_duration=?"),
        (voxmill.Loader, "audio_rot", "did you mean audio_root=?"),
        (voxmill.Loader, "sampling_rate", "use sample_rate="),
        (voxmill.Loader, "batch_sampler", "batch_size="),
        (voxmill.Loader, "collate_fn", "streams="),
        (voxmill.Loader, "prefetch_factor", "threads="),
        (voxmill.Loader, "num_buckets", "max_duration="),
        (voxmill.Loader, "n_mels", "features=voxmill.Fbank(num_mel_bins=...)"),
        (voxmill.Loader, "zzz", "help(Loader)"),
        (voxmill.TextLoader, "collate_fn", "pads its own batches"),
        (voxmill.Fbank, "n_mels", "use num_mel_bins="),
        (voxmill.Mfcc, "kind", "help(Mfcc)"),
        (streams.Audio, "sampling_rate", "use sample_rate="),
        (voxmill.prepare, "num_proc", "use threads="),
        (voxmill.check, "verbose", "help(check)"),
        (voxmill.read_audio, "sr", "use sample_rate="),
        (voxmill.resample, "target_sr", "use to_rate="),
        (Manifest.read, "split", "use splits="),
        (Tokenizer.train, "vocabsize", "did you mean vocab_size=?"),
    ],
)
def test_an_unknown_keyword_suggests_ours(function, keyword, advice):
    with pytest.raises(OptionError, match=f"has no option '{keyword}'; .*{re.escape(advice)}") as raised:
        function("never opened", **{keyword: 4})
    assert isinstance(raised.value, TypeError)


def conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        fields = typing.get_type_hints(kind)
        has_its_keys = kind.__required_keys__ <= set(value) <= set(fields)
        return has_its_keys and all(conforms(item, fields[key]) for key, item in value.items())
    if origin in (typing.Union, types.UnionType):
        return any(
            value is None if one is type(None) else value is not None and conforms(value, one)
            for one in arguments
        )
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, dict):
        items = value.values() if origin is dict else value
        return isinstance(value, origin) and all(conforms(item, arguments[-1]) for item in items)
    return kind is typing.Any or isinstance(value, kind)


def test_results_are_what_their_types_say(manifest, tmp_path):
    data = tmp_path / "data"
    assert conforms(voxmill.prepare(manifest, data, unit="char"), results.Prepared)
    findings = voxmill.check(data, min_characters_per_second=1000, max_characters_per_second=2000)
    assert findings["faults"] and conforms(findings, results.Findings)
    assert conforms(voxmill.stats(data), results.CorpusStats)
    assert conforms(voxmill.pack(data, tmp_path / "packed"), results.Packed)
    assert conforms(store_features(data, tmp_path / "features"), results.StoredFeatures)
    loader = voxmill.Loader(data)
    list(loader)
    assert conforms(loader.stats(), results.LoaderStats)
    assert conforms(loader.state_dict(), results.LoaderState)
    row = Manifest.read(data)[0]
    standard = {name: row[name] for name in typing.get_type_hints(results.Row) if name in row}
    assert len(standard) >= 6 and conforms(standard, results.Row)
    assert not conforms({"id": 1}, results.Row)
