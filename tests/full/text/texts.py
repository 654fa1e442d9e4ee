"""Real and generated text for the comparisons with SentencePiece."""

import functools
import gzip
import random
import unicodedata


def read_lines(path):
    contents = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return contents.decode("utf-8-sig").replace("\r\n", "\n").split("\n")


@functools.cache
def all_lines(data, pattern="**/*.*"):
    return [line for path in sorted((data / "text").glob(pattern)) for line in read_lines(path)]


def english(data):
    return [line.split("|")[1] for line in all_lines(data, "libritts/*") if line]


def repeated_mandarin(data):
    """AISHELL-1, then THCHS-30, in which many speakers read the same sentences."""
    return ["".join(line.split("\t")[2].split()) for line in all_lines(data, "mandarin/*") if line]


def mandarin(data):
    lines = set(repeated_mandarin(data))
    return random.Random(0).sample(sorted(lines), len(lines))


TRAPS = [
    *" \t\n\r\0\x1f\x7f\x85\xa0\xad\u1680\u2028\u200b\u200c\u200d\u3000\ufeff\ufffd\U0010ffff",
    *"▁▅⁇～ー々゙ﾞﾟｶ\u0301\u0323\u0308\u0345¨ﬁﷺ㍿½①İẞςǅ\u1100\u1161\u11a8가ㄱㅏ０９07",
    *["  ", " ", " ", " ▁ ", "<unk>", "<s>", "</s>", "<blk>", "<sos/eos>", "<0x41>", "<sep>", "[x y]"],
    *["the", "THE", " of", "ing", "...", "....", "aaa", "000", "lll", "👩‍👩‍👧", "🇩🇪", "人权", "e", "a"],
]


@functools.cache
def awkward(count):
    """Lines of characters that normalisation or whitespace rules treat specially, in any order."""
    rng = random.Random(count)
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    unstable = [
        character for character in characters if unicodedata.normalize("NFKD", character) != character
    ]

    def fragment():
        pool = rng.choices([TRAPS, unstable, characters], [8, 2, 1])[0]
        return unicodedata.normalize("NFD", rng.choice(pool)) if rng.random() < 0.2 else rng.choice(pool)

    return ["".join(fragment() for _ in range(rng.randrange(14))) for _ in range(count)]
