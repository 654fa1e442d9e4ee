"""Text reaches the tokens unchanged, labels go wherever their rows do, and what they lack is counted."""

import json
import shutil
import unicodedata

import numpy as np
import pytest

import voxmill
from corpora import jsonl, put, sound
from support import GOLDEN, command
from voxmill import Error, Loader, Manifest, TextLoader, Tokenizer

SENTENCES = ["The mill, at last!", "Don’t stop the wheel.", "A well-known stone?"]
CLEANED = ["the mill at last", "don't stop the wheel", "a well known stone"]
AS_WRITTEN = ["pʰa tʲe kʷo", "น้ำ ทำ", "می\u200cروم", "արև", "ﬁ ＡＢ x² …", "e\u0301 é", "12\u00a0000"]


def source(folder, texts, name="m"):
    sound(folder / "a.wav", 0.5)
    rows = [{"id": f"{name}{index}", "audio": "a.wav", "text": text} for index, text in enumerate(texts)]
    return jsonl(folder / f"{name}.jsonl", rows)


def tokens(rows, **options):
    (batch,) = Loader(rows, shuffle=False, **options)
    return [ids[:length].tolist() for ids, length in zip(batch.tokens, batch.token_lengths, strict=True)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    words = {word for text in CLEANED for word in text.split()}
    lexicon = put(folder / "dict", "".join(f"{word} {' '.join(word)}\n" for word in sorted(words)))
    voxmill.prepare(
        source(folder, SENTENCES), folder / "data", case="lower", punctuation="remove", lexicon=lexicon
    )
    return folder / "data"


@pytest.mark.parametrize("unit", ["bpe", "unigram", "char", "word"])
def test_prepare_changes_no_text_unasked(tmp_path, unit):
    voxmill.prepare(source(tmp_path, [*AS_WRITTEN, "a\tb\nc"]), tmp_path / "data", unit=unit)
    tokenizer = Tokenizer.load(tmp_path / "data/tokenizer.model")
    assert tokenizer.decode_batch(tokens(tmp_path / "data")) == [*AS_WRITTEN, "a b c"]


@pytest.mark.parametrize("form", ["nfc", "nfd", "nfkc", "nfkd"])
def test_the_chosen_form_reaches_the_tokens(tmp_path, form):
    voxmill.prepare(source(tmp_path, AS_WRITTEN), tmp_path / "data", unit="char", unicode_form=form)
    decoded = Tokenizer.load(tmp_path / "data/tokenizer.model").decode_batch(tokens(tmp_path / "data"))
    assert decoded == [unicodedata.normalize(form.upper(), text) for text in AS_WRITTEN]


def test_unit_none_trains_no_tokenizer(tmp_path):
    command("prepare", source(tmp_path, ["The Mill"]), tmp_path / "data", "--unit", "none", "--case", "lower")
    (batch,) = Loader(tmp_path / "data")
    assert (batch.texts, batch.tokens) == (["the mill"], None) and not list(tmp_path.glob("data/token*"))
    with pytest.raises(ValueError, match='unit="none"'):
        voxmill.prepare(tmp_path / "m.jsonl", tmp_path / "other", unit="none", vocab_size=9)


def test_a_dataset_keeps_a_models_table(tmp_path):
    model = Tokenizer.train(["ab"], model_type="char", model_prefix=tmp_path / "m")
    table = put(tmp_path / "units.txt", "<blank> 0\n<unk> 1\nb 2\na 3\n▁ 4\n")
    voxmill.prepare(
        source(tmp_path, ["AB"]), tmp_path / "data", tokenizer=tmp_path / "m.model", table=table, case="lower"
    )
    assert tokens(tmp_path / "data") == [[4, 3, 2]] != [model.encode("ab")]
    assert (tmp_path / "data/tokens.txt").read_text() == table.read_text()


def test_convert_normalises_only_when_asked(tmp_path):
    def texts(*flags):
        done = command("convert", source(tmp_path, ["THE MILL", "水车 转动"]), "-", "--to", "paddle", *flags)
        return [json.loads(line)["text"] for line in done.stdout.splitlines()]

    assert texts() == ["THE MILL", "水车 转动"]
    assert texts("--case", "lower") == ["the mill", "水车 转动"]
    assert texts("--whitespace", "remove") == ["THEMILL", "水车转动"]


def test_a_word_model_has_the_usual_special_ids(tmp_path):
    voxmill.prepare(source(tmp_path, ["mill wheel mill"]), tmp_path / "data", unit="word")
    assert (tmp_path / "data/tokens.txt").read_text().split()[::2] == [
        "<blk>",
        "<sos/eos>",
        "<unk>",
        "▁mill",
        "▁wheel",
    ]
    assert Tokenizer.load(tmp_path / "data/tokenizer.model").eos_id == 1


def test_a_long_transcript_is_learnt_from_but_not_batched(tmp_path):
    voxmill.prepare(source(tmp_path, ["wheel " * 100_001, "wheel"]), tmp_path / "data", unit="word")
    with pytest.raises(Error, match='utterance "m0": its transcript has 100001 tokens'):
        tokens(tmp_path / "data")
    assert tokens(tmp_path / "data", on_error="skip") == [[3]]


def test_a_copy_of_the_tokenizer_or_lang_directory_normalises_too(data, tmp_path):
    copy, raw = shutil.copy(data / "tokenizer.model", tmp_path / "copy.model"), source(tmp_path, SENTENCES)
    tokenizer = Tokenizer.load(copy)
    assert tokens(raw, tokenizer=copy) == tokens(data) == list(map(tokenizer.encode, SENTENCES))
    assert tokenizer.decode_batch(tokens(data)) == list(map(tokenizer.normalize, SENTENCES)) == CLEANED
    lang = shutil.copytree(data / "lang", tmp_path / "phones")
    assert tokens(raw, lexicon=lang) == tokens(data, lexicon=data / "lang")
    assert voxmill.check(raw, lexicon=lang)["unknown_words"] == []
    with pytest.raises(ValueError, match="normalises text in another way"):
        voxmill.prepare(raw, tmp_path / "upper", tokenizer=copy, case="upper")


def test_a_tokenizers_steps_are_added_to_a_datasets(data, tmp_path):
    voxmill.prepare(source(tmp_path, SENTENCES), tmp_path / "other", case="upper", unit="char")
    assert tokens(tmp_path / "other", tokenizer=data / "tokenizer.model") == tokens(data)


def test_a_given_or_trained_model_gains_the_normalisation(data, tmp_path):
    model = GOLDEN / "vocab/spm_bpe.model"
    voxmill.prepare(source(tmp_path, ["THE MILL"]), tmp_path / "data", tokenizer=model, case="lower")
    copy = Tokenizer((tmp_path / "data/tokenizer.model").read_bytes())
    assert copy.encode("THE MILL") == Tokenizer.load(model).encode("the mill")
    assert Tokenizer.train(data, model_type="char").normalize(SENTENCES[0]) == CLEANED[0]


@pytest.mark.parametrize("name", ["subset.jsonl", "subset.csv", "subset.parquet"])
def test_a_written_subset_keeps_the_labels(data, tmp_path, name):
    copy, subset = shutil.copytree(data, data.with_name(f"for-{name}")), tmp_path / name
    command("filter", copy, subset, "--limit", 2)
    shutil.rmtree(copy)
    command("filter", subset, tmp_path / "again.jsonl", "--limit", 1)
    command("pack", subset, tmp_path / "packed")
    assert tokens(subset) == tokens(data)[:2] and tokens(tmp_path / "again.jsonl") == tokens(data)[:1]
    assert sorted(tokens(tmp_path / "packed")) == sorted(tokens(subset))


def test_a_manifest_does_not_inherit_the_labels_of_one_that_had_its_name(data, tmp_path):
    subset = tmp_path / "subset.jsonl"
    Manifest.read(data).write(subset)
    subset.unlink()
    Manifest.read(source(tmp_path, ["Mill"])).write(subset)
    (batch,) = Loader(subset)
    assert (batch.texts, batch.tokens) == (["Mill"], None) and not (tmp_path / "subset.jsonl.labels").exists()


def test_a_merge_keeps_the_labels_that_its_parts_agree_on(data, tmp_path, caplog):
    extra = source(tmp_path, SENTENCES[:1], "extra")
    command("merge", extra, data, tmp_path / "merged.jsonl")
    merged = Manifest.merge([Manifest.read(extra), Manifest.read(data)])
    assert tokens(merged) == tokens(tmp_path / "merged.jsonl") == tokens(data)[:1] + tokens(data)
    voxmill.prepare(extra, tmp_path / "other", case="lower", punctuation="remove")
    (batch,) = Loader(Manifest.merge([Manifest.read(data), Manifest.read(tmp_path / "other")]), shuffle=False)
    assert (batch.texts[:3], batch.tokens) == (CLEANED, None) and "different tokenizers" in caplog.text


def test_a_first_release_dataset_keeps_its_ids_in_subsets(tmp_path):
    old = GOLDEN / "v1/prepared"
    old = shutil.copytree(old.parent, tmp_path / "v1") / old.name
    Manifest.read(old).write(tmp_path / "subset.jsonl")
    assert tokens(tmp_path / "subset.jsonl") == tokens(old)


def test_a_table_that_a_dataset_took_for_words_keeps_its_ids(tmp_path):
    table = put(tmp_path / "words.txt", "<unk>\nthe\nmill\n")
    voxmill.prepare(source(tmp_path, ["mill@@ er"]), tmp_path / "data", tokenizer=table)
    put(tmp_path / "data/tokens.txt", "<unk> 0\ner 1\nmill@@ 2\n")
    assert tokens(tmp_path / "data") == [[2, 1]]


def test_a_first_release_tokenizer_can_be_kept_in_its_dataset(tmp_path):
    old = shutil.copytree(GOLDEN / "v1", tmp_path / "v1") / "prepared"
    Manifest.read(old).write(tmp_path / "rows.jsonl")
    before, model = tokens(old), (old / "tokenizer.model").read_bytes()
    voxmill.prepare(tmp_path / "rows.jsonl", old, tokenizer=old / "tokenizer.model", overwrite=True)
    voxmill.prepare(tmp_path / "rows.jsonl", tmp_path / "new", tokenizer=old / "tokenizer.model")
    assert (old / "tokenizer.model").read_bytes() == model
    assert tokens([old, tmp_path / "new"]) == before + before


def test_a_replaced_tokenizer_is_caught(data, tmp_path):
    copy = shutil.copytree(data, data.with_name("replaced"))
    with (copy / "tokens.txt").open("a") as table:
        table.write("#0 9000\n")
    assert tokens(copy) == tokens(data)
    shutil.copy(GOLDEN / "lang_bpe/bpe.model", copy / "tokenizer.model")
    for use in (Loader, TextLoader, voxmill.check, voxmill.stats):
        with pytest.raises(Error, match="tokenizer.model: it does not agree with .*tokens.txt"):
            use(copy)


def test_unknown_tokens_and_words_are_counted_and_noted(data, tmp_path, caplog):
    raw = source(tmp_path, ["the mill z at last", "stop the wheel q the z"])
    for loader in (
        Loader(raw, tokenizer=data / "tokenizer.model"),
        Loader(raw, lexicon=data / "lang"),
        TextLoader(raw, tokenizer=data / "tokenizer.model"),
    ):
        caplog.clear()
        list(loader)
        assert loader.stats()["unknown_tokens"] == 3 and "unknown tokens or words" in caplog.text


@pytest.mark.parametrize("units", ["tokenizer", "lexicon"])
def test_mostly_unknown_text_is_refused_at_the_start(data, tmp_path, units):
    path = data / ("tokenizer.model" if units == "tokenizer" else "lang")
    with pytest.raises(Error, match=f"the {units} lacks 75% of a sample"):
        Loader(source(tmp_path, ["a 水车转"]), **{units: path})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\u200cb", r"a space stands in place of '\u{200c}' (U+200C)"),
        ("a\x01b", r"'\u{1}' (U+0001) is lost"),
        ("aʰb", "'h' (U+0068) stands in place of 'ʰ' (U+02B0)"),
    ],
)
def test_check_names_the_character_that_a_model_changes(tmp_path, text, message):
    Tokenizer.train(["a b h"], model_type="char").save(tmp_path / "nfkc.model")
    faults = voxmill.check(source(tmp_path, [text]), tokenizer=tmp_path / "nfkc.model")["faults"]
    assert [fault["message"] for fault in faults if fault["kind"] == "round_trip"] == [
        f"after encoding and decoding, {message}"
    ]


def test_other_toolkits_statistics_normalise_alike(tmp_path):
    raw, mean, deviation = source(tmp_path, ["a"]), np.linspace(-9, 3, 80), np.linspace(1, 4, 80)
    sums, squares = 100 * mean, 100 * (mean**2 + deviation**2)
    np.savez(tmp_path / "espnet.npz", count=100, sum=sums, sum_square=squares)
    np.savez(tmp_path / "paddle.npz", mean=mean.astype(np.float32), std=deviation.astype(np.float32))
    np.save(tmp_path / "kaldi.npy", np.array([[*sums, 100], [*squares, 0]]))
    shift, scale = (" ".join(map(str, values.tolist())) for values in (-mean, 1 / deviation))
    layers = (
        f"<AddShift> 80 80\n<LearnRateCoef> 0 [ {shift} ]\n<Rescale> 80 80\n<LearnRateCoef> 0 [ {scale} ]"
    )
    put(tmp_path / "am.mvn", f"<Nnet>\n<Splice> 80 80\n[ 0 ]\n{layers}\n</Nnet>\n")
    (plain,) = Loader(raw)
    for name in ("espnet.npz", "paddle.npz", "kaldi.npy", "am.mvn"):
        (batch,) = Loader(raw, cmvn=tmp_path / name)
        np.testing.assert_allclose(batch.inputs, (plain.inputs - mean) / deviation, atol=1e-4, err_msg=name)
    np.savez(tmp_path / "other.npz", weights=mean)
    with pytest.raises(Error, match="other.npz: this archive has neither"):
        Loader(raw, cmvn=tmp_path / "other.npz")
