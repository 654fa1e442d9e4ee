"""Writes the ids that transformers gives, for `test_checkpoints.py`. It runs beside the frameworks.

The argument is a folder that holds `request.json`, and gets `answer.json`.
"""

import json
import pickle
import sys
from pathlib import Path

import tokenizers
from transformers import AddedToken, AutoTokenizer, PreTrainedTokenizerFast, Wav2Vec2CTCTokenizer

import voxmill
from voxmill.streams import Tokens

work = Path(sys.argv[1])
request = json.loads((work / "request.json").read_text())
texts, rows = request["texts"], request["rows"]


def ids_of(tokenizer, lines):
    return tokenizer(lines, add_special_tokens=False)["input_ids"]


def describe(tokenizer, lines):
    ids = ids_of(tokenizer, lines)
    roles = {role: getattr(tokenizer, f"{role}_token_id") for role in ("unk", "pad", "bos", "eos")}
    options = {"group_tokens": False} if isinstance(tokenizer, Wav2Vec2CTCTokenizer) else {}
    decoded = [tokenizer.decode(row, clean_up_tokenization_spaces=False, **options) for row in ids[:50]]
    return {"ids": ids, "decoded": decoded, "vocab": tokenizer.get_vocab(), **roles}


def of_object(tokenizer, lines):
    """What voxmill makes of the object itself."""
    loaded = pickle.loads(pickle.dumps(voxmill.Tokenizer.load(tokenizer)))
    return loaded.encode_batch(lines).tolist()


def prompts(tokenizer, template, target):
    """The batch as transformers' users build it, and as a stream does from the same object."""
    tokenizer.padding_side = "left"
    filled = [template.format(**row, audio="<audio>" * row["placeholders"]) for row in rows]
    answers = ids_of(tokenizer, [target.format(**row) for row in rows])
    whole = [prompt + answer for prompt, answer in zip(ids_of(tokenizer, filled), answers, strict=True)]
    padded = tokenizer.pad({"input_ids": whole})
    labels = [[-100] * (len(padded["input_ids"][0]) - len(answer)) + answer for answer in answers]
    stream = Tokens(
        template,
        tokenizer,
        target=target,
        padding_side="left",
        pad_id=tokenizer.pad_token_id,
        audio_token="<audio>",
        audio_tokens_per_second=12.5,
    )
    loader = voxmill.Loader(request["manifest"], streams={"x": stream}, shuffle=False, batch_size=len(rows))
    [batch] = pickle.loads(pickle.dumps(loader)) if "Smol" in tokenizer.name_or_path else loader
    ours = [batch["x"].tolist(), batch.mask("x").astype(int).tolist(), batch["x_labels"].tolist()]
    return {"theirs": [padded["input_ids"], padded["attention_mask"], labels], "ours": ours}


def llama_like(scheme):
    """A BPE in either of Llama's forms: it prefixes the first text alone, or does so in a normaliser."""
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=700, special_tokens=["<unk>"], show_progress=False)
    inner.train_from_iterator([*texts[:300], "\n[]:?", *(row["question"] for row in rows)], trainer)
    if scheme != "first":
        steps = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
        inner.pre_tokenizer, inner.normalizer = None, tokenizers.normalizers.Sequence(steps)
    return PreTrainedTokenizerFast(
        tokenizer_object=inner, unk_token="<unk>", eos_token="</s>", pad_token="<pad>"
    )


answer = {"checkpoints": {}, "objects": {}, "prompts": {}}
loaded = {name: AutoTokenizer.from_pretrained(folder) for name, folder in request["checkpoints"].items()}
# AutoTokenizer builds this one from its class, and loses the file's step that cuts out digits.
smol = "SmolLM2-135M-Instruct"
loaded[smol] = PreTrainedTokenizerFast.from_pretrained(request["checkpoints"][smol])
for name, tokenizer in loaded.items():
    answer["checkpoints"][name] = describe(tokenizer, texts)

vocabularies = {
    "eng": {token: id for id, token in enumerate(["[PAD]", "[UNK]", "|", *"ETAONIH", "TH", "THE", "tʃ"])},
    "deu": {token: id for id, token in enumerate(["[PAD]", "[UNK]", "|", "SCH", *"ÄENSCH"])},
}
(work / "nested.json").write_text(json.dumps(vocabularies))
names = {"unk_token": "[UNK]", "pad_token": "[PAD]"}
loaded["mms"] = Wav2Vec2CTCTokenizer(work / "nested.json", target_lang="eng", do_lower_case=True, **names)
loaded["mms-switched"] = Wav2Vec2CTCTokenizer(work / "nested.json", target_lang="eng", **names)
loaded["mms-switched"].set_target_lang("deu")
loaded["first"], loaded["prepend"] = llama_like("first"), llama_like("prepend")
for name in ["whisper-tiny", "t5-small", "wav2vec2-base-960h", "mms", "mms-switched", "first"]:
    tokenizer, lines = loaded[name], request["with_added"]
    tokenizer.add_tokens(["<noise>", "Voxmill", AddedToken("umm", lstrip=True, rstrip=True)])
    if name == "whisper-tiny":
        # This leaves truncation and padding switched on in the object.
        tokenizer(lines, truncation=True, max_length=5, padding="max_length")
    ours = of_object(tokenizer, lines)
    answer["objects"][name] = {"ours": ours, "theirs": ids_of(tokenizer, lines)}
backend = loaded["gpt2"].backend_tokenizer
answer["objects"]["backend"] = {
    "ours": of_object(backend, texts[:99]),
    "theirs": ids_of(loaded["gpt2"], texts[:99]),
}

for name in ["SmolLM2-135M-Instruct", "t5-small", "xlm-roberta-base", "first", "prepend"]:
    tokenizer = loaded[name]
    stripping = AddedToken("[INST]", lstrip=True, rstrip=True, special=True, normalized=False)
    tokenizer.add_tokens(
        [AddedToken("<audio>", special=True, normalized=False), stripping], special_tokens=True
    )
    end = tokenizer.eos_token
    template = f"Say: [INST] user\n{{audio}}{{question}} {end}{{question}}{end} {{audio}} now [INST]"
    answer["prompts"][name] = prompts(tokenizer, template, "{text}" + end)

voxmill.prepare(request["manifest"], work / "prepared", tokenizer=loaded["SmolLM2-135M-Instruct"])
answer["prepared"] = ids_of(loaded["SmolLM2-135M-Instruct"], [row["text"] for row in rows])
answer["checked"] = voxmill.check(request["manifest"], tokenizer=loaded["wav2vec2-base-960h"])
answer["stats"] = voxmill.stats(request["manifest"], tokenizer=loaded["gpt2"])
(work / "answer.json").write_text(json.dumps(answer))
