"""Lang directories and lexicon lookups, beside k2.

k2 lives in another interpreter, so its cases start that and time one request to it.
"""

from __future__ import annotations

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from cases import Context, Outcome, Timed, chunks, register

sys.path.append(str(Path(__file__).resolve().parent.parent / "scripts"))
from environments import SHARED
from references import k2_python

CMUDICT = SHARED / "data/lexicons/cmudict/cmudict.dict"
BATCH = 64

SERVE = """
print(flush=True)
input()
print(run(), flush=True)
"""

K2_PARSE = """
import sys, k2, torch
graph = torch.load(sys.argv[1] + "/L.pt")
arcs, words = graph["arcs"], graph["aux_labels"].tolist()
scores = arcs[:, 3].contiguous().view(torch.float32).tolist()
lines = [f"{a} {b} {c} {word} {score}" for (a, b, c, _), word, score in zip(arcs.tolist(), words, scores)]
text = "\\n".join([*lines, str(int(arcs[:, 1].max()))])
run = lambda: k2.Fsa.from_str(text, acceptor=False).num_arcs
"""

K2_LOOKUP = f"""
import sys, k2
words, tokens = (k2.SymbolTable.from_file(f"{{sys.argv[1]}}/{{name}}.txt") for name in ("words", "tokens"))
entries = {{word: rest for word, *rest in map(str.split, open(sys.argv[1] + "/uniq_lexicon.txt"))}}
rows = k2.RaggedTensor([[tokens[token] for token in entries.get(words[id], [])] for id in range(words["#0"])])
texts, unknown = open(sys.argv[2]).read().upper().splitlines(), words["<UNK>"]
def run():
    for at in range(0, len(texts), {BATCH}):
        batch = texts[at:at + {BATCH}]
        ids = [[words[word] if word in words else unknown for word in text.split()] for text in batch]
        rows.index(k2.RaggedTensor(ids)).remove_axis(1)
    return len(texts)
"""


def in_k2(ctx: Context, script: str, amount: int | None, *arguments: Path) -> Timed:
    python, env = k2_python()
    command = [python, "-c", script + SERVE, *arguments]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | env)
    child.stdout.readline()
    ctx.notes["version"] = "k2 1.23.4"

    def run() -> Outcome:
        os.write(child.stdin.fileno(), b"\n")
        answer = int(child.stdout.readline())
        return Outcome(amount or answer, child)

    return run


def dictionary(ctx: Context, copies: int) -> Path:
    """CMUdict, with each further copy under other words and with another last phone."""
    entries = [line.partition(" #")[0] for line in CMUDICT.read_text().splitlines()]
    phones = ["", *(f" {phone}" for phone in "BDFGKLMNP")]
    path = ctx.scratch / "dictionary.txt"
    path.write_text("".join(f"{'_' * n}{entry}{phones[n]}\n" for n in range(copies) for entry in entries))
    return path


def build(ctx: Context, source: Path) -> int:
    from voxmill.lexicon import prepare_lang

    return prepare_lang(ctx.scratch / "lang", source, lexicon_case="upper", threads=ctx.cores)["entries"]


def build_voxmill(copies: int, ctx: Context) -> Timed:
    source = dictionary(ctx, copies)
    return lambda: Outcome(build(ctx, source))


def parse_k2(ctx: Context) -> Timed:
    """Only the parsing of the text of L, which is one step of icefall's script."""
    return in_k2(ctx, K2_PARSE, build(ctx, CMUDICT), ctx.scratch / "lang")


def lookup_voxmill(ctx: Context) -> Timed:
    from voxmill.lexicon import UniqLexicon

    build(ctx, CMUDICT)
    lexicon = UniqLexicon(ctx.scratch / "lang")
    batches = chunks((ctx.data / "text.txt").read_text().upper().splitlines(), BATCH)
    return lambda: Outcome(sum(len(lexicon.texts_to_token_ids(batch)) for batch in batches))


def lookup_k2(ctx: Context) -> Timed:
    build(ctx, CMUDICT)
    return in_k2(ctx, K2_LOOKUP, None, ctx.scratch / "lang", ctx.data / "text.txt")


register("lang_phone", "voxmill", "entries", "voxmill.lexicon", partial(build_voxmill, 1))
register("lang_phone", "voxmill-tenfold", "entries", "voxmill.lexicon", partial(build_voxmill, 10))
register("lang_phone", "k2-from_str", "entries", "json", parse_k2)
register("lexicon_lookup", "voxmill", "lines", "voxmill.lexicon", lookup_voxmill)
register("lexicon_lookup", "k2", "lines", "json", lookup_k2)
