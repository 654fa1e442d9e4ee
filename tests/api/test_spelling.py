"""Messages spell an option as a flag in the command, and as a keyword in Python."""

import re

import pytest

import voxmill
from corpora import jsonl, put, sound
from support import ROOT, command
from voxmill._option_tables import STRUCTS

COMMENT_CHARACTER_OR_STRING = re.compile(
    r"""//[^\n]*|r(#*)".*?"\1|'(?:\\.[^']*|[^\\'])'|"(?:\\.|[^"\\])*["]""", re.S
)
#: They spell flags, or read those of other programs.
WITH_FLAGS = ("cli/", "base/src/spelling.rs", "audio/src/command/parse.rs")
#: A whole command line may be quoted: one of another program, or one that Python has no call for.
COMMAND_LINE = re.compile(
    r'`(tar|credential_process|voxmill check --json)\b[^`]*`|ali-to-phones --\S+|^"voxmill .*'
)


def library_sources():
    for path in sorted((ROOT / "crates").glob("*/src/**/*.rs")):
        name = path.relative_to(ROOT / "crates").as_posix()
        if not name.startswith(WITH_FLAGS) and path.name != "tests.rs":
            yield name, path.read_text().partition("#[cfg(test)]\nmod tests {")[0]


def flags_in_strings(source):
    strings = (token[0] for token in COMMENT_CHARACTER_OR_STRING.finditer(source) if token[0][0] in 'r"')
    return [text for text in strings if re.search(r"(?<![\w-])--[a-z{]", COMMAND_LINE.sub("", text))]


def test_no_library_names_a_flag():
    assert flags_in_strings("""f('"', "pass --audio-root"); // or "--var\"""") == ['"pass --audio-root"']
    found = {name: strings for name, source in library_sources() if (strings := flags_in_strings(source))}
    assert found == {}, "format option(NAME) instead; see crates/base/src/spelling.rs"


def test_every_option_that_a_message_names_exists():
    sources = "\n".join(source for _, source in library_sources())
    named = set(re.findall(r'\boption(?:_name)?\(\s*"([^"]*)"', sources))
    assert len(named) > 50
    keywords = {name.removesuffix("_") for options in STRUCTS.values() for name in options}
    only_in_python = {"transform"}
    only_in_the_command = {"compression_method", "ctm_output", "frame_shift", "per_frame", "write_lengths"}
    plain_arguments = {"step"}
    assert named - keywords - plain_arguments - only_in_python - only_in_the_command == set()

    table = (
        (ROOT / "crates/base/src/spelling.rs")
        .read_text()
        .partition("SINGULAR_FLAGS:")[2]
        .partition("];\n")[0]
    )
    singular = dict(re.findall(r'\("(\w+)", "(\w+)"\)', table))
    flags = set(re.findall(r"--([\w-]+)", command("completions", "bash").stdout))
    assert {singular.get(name, name).replace("_", "-") for name in named - only_in_python} - flags == set()


def refusal(function, *arguments, **options):
    with pytest.raises(voxmill.Error) as raised:
        function(*arguments, **options)
    return str(raised.value)


def test_each_front_end_has_its_spelling(manifest, tmp_path):
    table = put(tmp_path / "a.csv", "id,clip,text\na,1,hello\n")
    assert 'columns={"audio": "NAME"}' in refusal(voxmill.Manifest.read, table)
    assert "--column audio=NAME" in command("stats", table, status=1).stderr

    voxmill.prepare(manifest, data := tmp_path / "data", unit="char")
    assert "with tokens=False" in refusal(voxmill.Loader, data, tokenizer=data / "tokens.txt", tokens=False)
    arguments = "epoch", data, "--tokenizer", data / "tokens.txt", "--tokens=false"
    assert "with --tokens=false" in command(*arguments, status=2).stderr

    assert "pass overwrite=True" in refusal(voxmill.prepare, manifest, data, unit="word")
    assert "pass --overwrite" in command("prepare", manifest, data, "--unit", "word", status=1).stderr


def test_reports_skips_and_notes_keep_the_spelling_and_the_users_text(tmp_path, caplog):
    sound(tmp_path / "a.wav")
    lengths = {"sample_rate": 16000, "num_samples": 16000}
    rows = [{"id": "a", "audio": "a.wav"}, {"id": "b --overwrite", "audio": "x --audio-root y.wav"}]
    source = jsonl(tmp_path / "m.jsonl", [row | lengths for row in rows])
    [fault] = voxmill.check(source)["faults"]
    assert fault["id"] == "b --overwrite" and "x --audio-root y.wav" in fault["message"]
    assert fault["remedy"].endswith("pass audio_root=")
    assert "pass --audio-root" in command("check", source, status=1).stdout

    piped = jsonl(
        tmp_path / "piped.jsonl", [rows[0] | lengths, {"id": "c", "audio": "tool --to x |"} | lengths]
    )
    loader = voxmill.Loader(piped, on_error="skip")
    list(loader)
    assert "pass allow_commands=True" in loader.stats()["skipped"][0]["error"]

    voxmill.Tokenizer.train(["a b", "c" * 5000], model_type="char", hard_vocab_limit=False)
    assert "raise max_sentence_length to learn" in caplog.text


def test_a_wrong_value_is_shown(manifest):
    assert refusal(voxmill.Loader, manifest, max_duration="soon").startswith('max_duration="soon": ')
    assert refusal(voxmill.Loader, manifest, shuffle=[1, None]).startswith("shuffle=[1, None]: ")
    assert refusal(voxmill.Loader, manifest, crop=float("nan")).startswith("crop=nan: ")
    assert refusal(voxmill.Loader, manifest, seed=2**70).startswith(f"seed={2**70}: ")
    assert refusal(voxmill.Loader, manifest, threads=0).startswith("threads is 0, ")
    assert refusal(voxmill.check, manifest, max_clipped=2).startswith("max_clipped is 2, ")
    assert refusal(voxmill.Fbank, center=True).startswith("center=True, snip_edges=True: ")
    shown = refusal(voxmill.Loader, manifest, spec_augment={"time_warp": 0, "probability": "high"})
    assert shown.startswith('spec_augment_options={"probability": "high"}: ')


def test_a_rule_between_options_has_no_empty_prefix():
    assert refusal(voxmill.Fbank, frame_length=20, frame_length_ms=20).startswith("give only one of")
