"""Graphs and ragged arrays, handed to real k2."""

import shutil

from references import k2_python
from support import GOLDEN, python

IN_K2 = """
import k2, torch
from voxmill.lexicon import Fsa, UniqLexicon

lexicon = UniqLexicon(".")
for name in ("L.pt", "L_disambig.pt", "Linv.pt"):
    ours, theirs = Fsa.load(name).to_k2(), k2.Fsa.from_dict(torch.load(name))
    assert torch.equal(ours.arcs.values(), theirs.arcs.values())
    assert torch.equal(ours.aux_labels, theirs.aux_labels) and ours.properties == theirs.properties

# k2 changes its graphs in place, which must not reach ours.
before = lexicon.L_inv.scores.copy()
graph = lexicon.L_inv.to_k2()
graph.scores += 1
graph.aux_labels.zero_()
assert (lexicon.L_inv.scores == before).all() and lexicon.L_inv.aux_labels.any()

for texts in (["THE MILL", "", "TURNS"], [""], []):
    rows = lexicon.texts_to_token_ids(texts)
    ragged = rows.to_k2()
    assert (ragged.tolist(), ragged.dtype) == (rows.tolist(), torch.int32)
phones = lexicon.texts_to_token_ids(["THE MILL", "TURNS"])
assert str(k2.ctc_graph(phones.to_k2())[1]) == str(k2.ctc_graph(phones.tolist())[1])
"""


def test_to_k2_gives_what_k2_makes_itself(tmp_path):
    interpreter, env = k2_python()
    lang = shutil.copytree(GOLDEN / "lang_phone", tmp_path / "lang")
    python("-c", IN_K2, interpreter=interpreter, env=env, cwd=lang)
