"""Makes batches with `model=` and with the real processors, and prints how they differ, as JSON.

Arguments: a manifest of English and Mandarin rows, one of English alone, and a folder to save checkpoints in.
"""

import json
import sys
from pathlib import Path

import soundfile
import torch
import transformers as hf

import voxmill

TINY, BASE = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
BOTH, ENGLISH, FOLDER = map(Path, sys.argv[1:])


def read(manifest):
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    return rows, [soundfile.read(row["audio"], dtype="float32")[0] for row in rows]


def padded(rows):
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, -100)


def ours(manifest, model, **options):
    [batch] = voxmill.Loader(manifest, model=model, shuffle=False, batch_size=100, **options)
    return batch


@torch.no_grad()
def differences(batch, expected, model=None):
    assert set(batch.keys()) == set(expected), batch.keys()
    name = batch.keys()[0]
    assert batch[name].shape == expected[name].shape and batch[name].dtype == expected[name].dtype
    errors = (batch[name] - expected[name]).abs()
    return {
        "largest": errors.max().item(),
        "share_over_1e-3": (errors > 1e-3).double().mean().item(),
        "unequal": [key for key in batch.keys()[1:] if batch[key].tolist() != expected[key].tolist()],
        "losses": model and [model.eval()(**inputs).loss.item() for inputs in (batch, expected)],
    }


def whisper(manifest, checkpoint, model=None, multilingual=True, **options):
    """The batch as transformers' example script for speech recognition collates it."""
    (rows, audio), processor = read(manifest), hf.WhisperProcessor.from_pretrained(checkpoint)
    expected = processor.feature_extractor(
        audio, sampling_rate=16000, return_attention_mask=True, return_tensors="pt"
    )
    labels = []
    for row in rows:
        if multilingual:
            processor.tokenizer.set_prefix_tokens(
                language=row["language"], task=options.get("task", "transcribe")
            )
        labels.append(processor.tokenizer(row["text"]).input_ids[1:])
    return differences(ours(manifest, checkpoint, **options), {**expected, "labels": padded(labels)}, model)


def ctc(manifest, checkpoint, model=None):
    (rows, audio), processor = read(manifest), hf.AutoProcessor.from_pretrained(checkpoint)
    if isinstance(processor.feature_extractor, hf.Wav2Vec2FeatureExtractor):
        alone = [
            processor.feature_extractor(samples, sampling_rate=16000).input_values[0] for samples in audio
        ]
        expected = processor.feature_extractor.pad({"input_values": alone}, return_tensors="pt")
    else:
        expected = processor.feature_extractor(audio, sampling_rate=16000, padding=True, return_tensors="pt")
    labels = [processor.tokenizer(row["text"], add_special_tokens=False).input_ids for row in rows]
    found = differences(ours(manifest, checkpoint), {**expected, "labels": padded(labels)}, model)
    return found | {"frames": model and frames(model, processor, checkpoint)}


@torch.no_grad()
def frames(model, processor, checkpoint):
    """The frames that the model has for one second, and the fault that `check` finds in too long a label."""
    samples = read(ENGLISH)[1][0][:16000]
    soundfile.write(FOLDER / "second.wav", samples, 16000)
    inputs = processor.feature_extractor(samples, sampling_rate=16000, return_tensors="pt")
    rows = voxmill.Manifest.from_rows([{"id": "a", "audio": str(FOLDER / "second.wav"), "text": "A B " * 40}])
    [fault] = voxmill.check(rows, model=checkpoint, ignore=["speaking_rate", "silence", "round_trip"])[
        "faults"
    ]
    return model(**inputs).logits.shape[1], fault["message"]


def saved(name, *parts):
    for part in parts:
        part.save_pretrained(FOLDER / name)
    return FOLDER / name


def letters(**options):
    characters = sorted({letter for row in read(BOTH)[0] for letter in row["text"].replace(" ", "|")})
    (FOLDER / "vocab.json").write_text(
        json.dumps({token: id for id, token in enumerate(["[PAD]", "[UNK]", *characters])})
    )
    return hf.Wav2Vec2CTCTokenizer(FOLDER / "vocab.json", pad_token="[PAD]", unk_token="[UNK]", **options)


def large_v3():
    """Its 128 bins, with the tokenizer of the small models."""
    processor = hf.WhisperProcessor(
        hf.WhisperFeatureExtractor(feature_size=128), hf.AutoTokenizer.from_pretrained(TINY)
    )
    return whisper(BOTH, saved("128", processor, hf.WhisperConfig(num_mel_bins=128)), task="translate")


def english_only():
    checkpoint = saved("en", hf.WhisperProcessor.from_pretrained(TINY), hf.WhisperConfig(vocab_size=51864))
    return whisper(ENGLISH, checkpoint, multilingual=False)


def hubert():
    processor = hf.Wav2Vec2Processor(hf.Wav2Vec2FeatureExtractor(return_attention_mask=True), letters())
    return ctc(BOTH, saved("hubert", processor, hf.HubertConfig()))


def w2v_bert():
    processor = hf.Wav2Vec2BertProcessor(hf.SeamlessM4TFeatureExtractor(padding_value=1), letters())
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.Wav2Vec2BertConfig(
        vocab_size=len(processor.tokenizer), add_adapter=True, ctc_loss_reduction="mean", **sizes
    )
    return ctc(BOTH, saved("w2v-bert", processor, config), hf.Wav2Vec2BertForCTC(config))


def parakeet():
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    pieces = Tokenizer(models.BPE(unk_token="<unk>"))
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    texts = [row["text"] for row in read(BOTH)[0]]
    pieces.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=300, special_tokens=["<unk>"], show_progress=False)
    )
    tokenizer = hf.ParakeetTokenizer(tokenizer_object=pieces, unk_token="<unk>", pad_token="<pad>")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    encoder = sizes | {"subsampling_conv_channels": 8}
    config = hf.ParakeetCTCConfig(
        vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, encoder_config=encoder
    )
    processor = hf.ParakeetProcessor(hf.ParakeetFeatureExtractor(), tokenizer)
    return ctc(BOTH, saved("parakeet", processor, config), hf.ParakeetForCTC(config))


torch.manual_seed(0)
results = {
    "whisper-tiny": whisper(BOTH, TINY, hf.WhisperForConditionalGeneration.from_pretrained(TINY)),
    "whisper with 128 bins": large_v3(),
    "whisper for English": english_only(),
    "wav2vec2-base-960h": ctc(ENGLISH, BASE, hf.Wav2Vec2ForCTC.from_pretrained(BASE)),
    "hubert": hubert(),
    "w2v-bert": w2v_bert(),
    "parakeet": parakeet(),
}
print(json.dumps(results))
