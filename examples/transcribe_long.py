"""Transcribe long recordings in batches with Whisper, and print `file<TAB>start<TAB>end<TAB>text` lines.

pip install torch transformers
python examples/transcribe_long.py talk.webm lecture.mp3
"""

import argparse

from transformers import AutoTokenizer, WhisperForConditionalGeneration

import voxmill

SECONDS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en")
    parser.add_argument("--step", type=float, default=20, help="the seconds from one window to the next")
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

    # For each file and each window's offset: the phrases heard, in seconds from the start of the file.
    heard: dict[str, dict[float, list[tuple[float, float, str]]]] = {file: {} for file in file_of.values()}
    for batch in loader:
        output = model.generate(**batch, language=args.language, return_timestamps=True, return_segments=True)
        for key, offset, phrases in zip(
            batch.ids, map(float, batch.offsets), output["segments"], strict=True
        ):
            heard[file_of[key]][offset] = [
                (
                    offset + float(phrase["start"]),
                    offset + float(phrase["end"]),
                    tokenizer.decode(phrase["tokens"], skip_special_tokens=True).strip(),
                )
                for phrase in phrases
            ]

    # Windows overlap, so that a phrase which starts before the next window has room to end in this one.
    # That window then goes on from where this one stopped.
    for file, by_offset in heard.items():
        done, last = 0.0, max(by_offset)
        for offset, phrases in sorted(by_offset.items()):
            for start, end, text in phrases:
                if (start + end) / 2 > done and (start < offset + args.step or offset == last):
                    print(file, f"{max(start, done):.2f}", f"{end:.2f}", text, sep="\t")
                    done = end


if __name__ == "__main__":
    main()
