"""Fine-tune a pretrained Whisper, and report its word error rate before and after.

pip install torch transformers accelerate jiwer
python examples/finetune_whisper.py LibriSpeech --train train-clean-100 --valid dev-clean
torchrun --nproc-per-node 8 examples/finetune_whisper.py hf://datasets/OWNER/NAME --language de
"""

import argparse
from typing import Any

import jiwer
import numpy as np
from transformers import Seq2SeqTrainingArguments, WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.english_normalizer import BasicTextNormalizer

import voxmill
from voxmill.hf import Seq2SeqTrainer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--train", default="train", help="the split to train on")
    parser.add_argument("--valid", default="validation", help="the split to report on")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a multilingual Whisper")
    parser.add_argument("--language", default="en")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--learning-rate", type=float, default=1e-5)
    parser.add_argument("--output", default="whisper-finetuned")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()

    options = {"model": args.model, "language": args.language, "batch_size": args.batch_size}
    train = voxmill.Loader(args.source, split=args.train, **options)
    valid = voxmill.Loader(args.source, split=args.valid, shuffle=False, **options)

    processor, normalize = WhisperProcessor.from_pretrained(args.model), BasicTextNormalizer()
    model = WhisperForConditionalGeneration.from_pretrained(args.model)
    model.generation_config.update(language=args.language, task="transcribe", forced_decoder_ids=None)

    def texts(ids: Any) -> list[str]:
        ids = np.where(ids < 0, processor.tokenizer.pad_token_id, ids)
        return [normalize(text) for text in processor.batch_decode(ids, skip_special_tokens=True)]

    def word_error_rate(output: Any) -> dict[str, float]:
        return {"wer": jiwer.wer(texts(output.label_ids), texts(output.predictions))}

    settings = Seq2SeqTrainingArguments(
        args.output,
        num_train_epochs=args.epochs,
        learning_rate=args.learning_rate,
        logging_strategy="epoch",
        predict_with_generate=True,
        report_to="none",
    )
    trainer = Seq2SeqTrainer(
        model,
        settings,
        train_dataset=train,
        eval_dataset=valid,
        processing_class=processor,
        compute_metrics=word_error_rate,
    )
    before = trainer.evaluate()
    trainer.train()
    after = trainer.evaluate()
    trainer.save_model()
    if trainer.is_world_process_zero():
        for name, metrics in [("before", before), ("after", after)]:
            print(f"{name}: loss {metrics['eval_loss']:.3f}, WER {metrics['eval_wer']:.1%}")


if __name__ == "__main__":
    main()
