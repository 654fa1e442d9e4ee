"""Lang directories from real dictionaries, in real k2 and OpenFst."""

import gzip
import json
import math
import subprocess

import pytest

from references import k2_python, kaldi_programs
from support import python
from voxmill.lexicon import UniqLexicon, prepare_lang, read_lexicon

IN_K2 = """
import json, sys, k2, torch
folder, words = sys.argv[1], json.loads(sys.argv[2])
names = "L", "L_disambig", "Linv"
L, marked, inverse = (k2.Fsa.from_dict(torch.load(f"{folder}/{name}.pt")) for name in names)
theirs = k2.arc_sort(L.invert())
assert torch.equal(theirs.arcs.values(), inverse.arcs.values())
assert torch.equal(theirs.aux_labels, inverse.aux_labels)
transcript = k2.add_epsilon_self_loops(k2.linear_fsa([words]))
graph = k2.intersect(k2.create_fsa_vec([inverse]), transcript, treat_epsilons_specially=False)
best = k2.shortest_path(k2.top_sort(k2.connect(graph)), True)
print(json.dumps([best.aux_labels.tolist(), best.scores.sum().item()]))
"""


@pytest.fixture(scope="module")
def cmudict(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lang")
    report = prepare_lang(folder, data / "lexicons/cmudict/cmudict.dict", lexicon_case="upper", sil_prob=0.2)
    assert (report["entries"], report["tokens"]) == (135_166 + 3, 69 + 3)
    return folder


def test_k2_loads_our_graphs_and_intersects_a_transcript(cmudict):
    lexicon, (interpreter, env) = UniqLexicon(cmudict), k2_python()
    words = [lexicon.word_table[word] for word in ["MILLER", "TWO"]]
    phones, score = json.loads(python("-c", IN_K2, cmudict, words, interpreter=interpreter, env=env).stdout)
    assert [lexicon.token_table[id] for id in phones if id > 0] == ["M", "IH1", "L", "ER0", "T", "UW1"]
    assert score == pytest.approx(3 * math.log(0.8))


def best_path(folder, graph, words):
    """The input symbols and the cost of OpenFst's best path with these output words."""
    result = "".join(f"{n} {n + 1} {word}\n" for n, word in enumerate(words)).encode() + b"%d\n" % len(words)
    for program, *arguments in (
        ["fstcompile", "--acceptor", "--isymbols=words.txt"],
        ["fstcompose", graph, "-"],
        ["fstshortestpath"],
        ["fsttopsort"],
        ["fstprint", "--isymbols=tokens.txt"],
    ):
        run = subprocess.run(
            [kaldi_programs() / program, *arguments], input=result, cwd=folder, capture_output=True
        )
        assert run.returncode == 0, run.stderr
        result = run.stdout
    rows = [line.split("\t") for line in result.decode().splitlines()]
    labels = [row[2] for row in rows if len(row) >= 4 and row[2] != "<eps>"]
    return " ".join(labels), sum(float(row[-1]) for row in rows if len(row) in (2, 5))


def test_openfst_composes_our_graphs_with_a_transcript(cmudict, tmp_path):
    assert best_path(cmudict, "L.fst", ["MILLER", "TWO"]) == (
        "M IH1 L ER0 T UW1",
        pytest.approx(-3 * math.log(0.8)),
    )
    (tmp_path / "lexiconp.txt").write_text("TO 0.25 T AH\nTO 0.5 T UW\nTWO 1.0 T UW\n")
    prepare_lang(tmp_path, sil_prob=0.9)
    cost = pytest.approx(-math.log(0.5 * 0.9**3))
    assert best_path(tmp_path, "L.fst", ["TO", "TWO"]) == ("SIL T UW SIL T UW SIL", cost)
    assert best_path(tmp_path, "L_disambig.fst", ["TO", "#0", "TWO"]) == (
        "SIL T UW #1 SIL #0 T UW #2 SIL",
        cost,
    )
    # This checks every arc, and the properties in the header.
    info = subprocess.run(
        [kaldi_programs() / "fstinfo", "--fst_verify_properties", "L.fst"], cwd=tmp_path, capture_output=True
    )
    assert info.returncode == 0 and not info.stderr


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("lexicons/wikipron/deu_latn_broad.tsv.gz", ("'n", ["ə", "n"])),
        ("lexicons/mandarin/syllable.lexicon", ("A0", ["aa", "a0"])),
        ("lexicons/mfa/english_us_mfa_reduced.dict", ("'d", ["ɪ", "d"])),
        ("lexicons/mfa/test_mixed_format_dictionary.txt", ("this", ["dh", "ih", "s"])),
        ("lexicons/mfa/test_xsampa.txt", ("b{T", ["b", "{", "T"])),
        ("kaldi/punjabi/data/local/dict/lexiconp.txt", ("do", ["d", "o"])),
        ("kaldi/speechocean762/lexicon.txt", ("A", ["EY0"])),
    ],
)
def test_published_dictionaries_lose_no_entry(data, name, entry, tmp_path):
    contents = (data / name).read_bytes()
    lines = (gzip.decompress(contents) if name.endswith(".gz") else contents).decode().strip().splitlines()
    prepare_lang(tmp_path, data / name, sil_token="sil" if "punjabi" in name else "SIL")
    entries = read_lexicon(tmp_path / "lexicon.txt")
    assert entry in entries
    assert [word for word, _ in entries[-len(lines) :]] == [line.split()[0] for line in lines]
    assert not any(
        token.replace(".", "").isdigit() and "." in token for _, tokens in entries for token in tokens
    )
