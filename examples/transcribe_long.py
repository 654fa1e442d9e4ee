"""Transcribe long recordings in batches with Whisper, and print a `file<TAB>text` line for each.

pip install torch transformers
python examples/transcribe_long.py talk.webm lecture.mp3
"""

import argparse
import difflib
import string

from transformers import AutoTokenizer, WhisperForConditionalGeneration

import voxmill

SECONDS = 30
#: Hardly anyone says more.
WORDS_PER_SECOND = 5


def extend(words: list[str], following: list[str], overlap: float) -> None:
    """Add the next window's words, which repeat the last ones for `overlap` seconds.

    Words at a window's edge are cut, so the seam goes in the middle of the longest run that both heard.
    """
    reach = round(overlap * WORDS_PER_SECOND)
    first = max(0, len(words) - reach)
    tail, head = (
        [word.lower().strip(string.punctuation) for word in part]
        for part in (words[first:], following[:reach])
    )
    run = difflib.SequenceMatcher(None, tail, head, autojunk=False).find_longest_match()
    if run.size < 2:  # Nothing was said in the overlap.
        words += following
    else:
        words[first + run.a + run.size // 2 :] = following[run.b + run.size // 2 :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en")
    parser.add_argument("--step", type=float, default=24, help="the seconds from one window to the next")
    parser.add_argument("--batch-size", type=int, default=8)
    args = parser.parse_args()

    model = WhisperForConditionalGeneration.from_pretrained(args.model)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    recordings = voxmill.Manifest.from_rows([{"audio": file} for file in args.files])
    windows = recordings.windows(SECONDS, step=args.step)
    file_of = {row["id"]: str(row["audio"]) for row in windows}
    loader = voxmill.Loader(
        windows, model=args.model, language=args.language, batch_size=args.batch_size, shuffle=False
    )

    # Without shuffling, a file's windows come in order.
    heard: dict[str, list[str]] = {file: [] for file in file_of.values()}
    for batch in loader:
        texts = tokenizer.batch_decode(
            model.generate(**batch, language=args.language), skip_special_tokens=True
        )
        for key, text in zip(batch.ids, texts, strict=True):
            extend(heard[file_of[key]], text.split(), overlap=SECONDS - args.step)
    for file, words in heard.items():
        print(file, " ".join(words), sep="\t")


if __name__ == "__main__":
    main()
