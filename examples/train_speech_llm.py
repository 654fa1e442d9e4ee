"""Teach a language model to listen: train a layer that turns audio into its embeddings.

pip install torch transformers
python examples/train_speech_llm.py LibriSpeech/train-clean-100
python examples/train_speech_llm.py covost.jsonl --ask "Translate this." --answer translation
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import voxmill
from voxmill.streams import Audio, Tokens

AUDIO = "<|audio|>"
#: The 10 ms frames that make one of the model's positions.
STACKED = 8


def data(source: str, tokenizer: Any, ask: str, answer: str) -> voxmill.Loader:
    prompt = f"<|im_start|>user\n{{audio}}{ask}<|im_end|>\n<|im_start|>assistant\n"
    target, rate = f"{{{answer}}}<|im_end|>", 100 / STACKED
    ids = Tokens(
        prompt, tokenizer, target=target, audio_token=AUDIO, audio_tokens_per_second=rate, padding_side="left"
    )
    streams = {"mel": Audio(features="fbank", cmvn="utterance"), "ids": ids}
    return voxmill.Loader(source, streams=streams, max_tokens=1000, framework="torch")


def stacked(mel: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """`counts` vectors of stacked frames from each row, one row after another."""
    most = int(counts.max())
    mel = torch.nn.functional.pad(mel, (0, 0, 0, most * STACKED - mel.shape[1]))
    return mel.reshape(len(mel), most, -1)[torch.arange(most) < counts[:, None]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--ask", default="Transcribe this.")
    parser.add_argument("--answer", default="text", help="the field that the model is to give")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(args.model, extra_special_tokens=[AUDIO])
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32).requires_grad_(False)
    loader = data(args.source, tokenizer, args.ask, args.answer)
    adapter = torch.nn.Linear(80 * STACKED, model.config.hidden_size)
    optimizer = torch.optim.Adam(adapter.parameters(), 1e-3)
    for epoch in range(args.epochs):
        losses = []
        for batch in loader:
            is_audio = batch["ids"] == tokenizer.convert_tokens_to_ids(AUDIO)
            embeddings = model.get_input_embeddings()(batch["ids"].masked_fill(is_audio, 0))
            embeddings[is_audio] = adapter(stacked(batch["mel"], is_audio.sum(1)))
            mask, labels = batch.mask("ids"), batch["ids_labels"]
            loss = model(inputs_embeds=embeddings, attention_mask=mask, labels=labels).loss
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")


if __name__ == "__main__":
    main()
