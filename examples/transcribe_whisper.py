"""Transcribe a source with a pretrained Whisper, and print `id<TAB>text` lines.

pip install torch transformers
python examples/transcribe_whisper.py LibriSpeech/test-clean
"""

import argparse

from transformers import AutoTokenizer, WhisperForConditionalGeneration

import voxmill


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--split")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en")
    args = parser.parse_args()

    model = WhisperForConditionalGeneration.from_pretrained(args.model)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    loader = voxmill.Loader(args.source, split=args.split, model=args.model, tokens=False, shuffle=False)
    for batch in loader:
        generated = model.generate(**batch, language=args.language)
        for key, text in zip(
            batch.ids, tokenizer.batch_decode(generated, skip_special_tokens=True), strict=True
        ):
            print(key, text.strip(), sep="\t")


if __name__ == "__main__":
    main()
