"""Write each fuzz target's first inputs to a folder of its name, in the folder given."""

import gzip
import io
import json
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow
import pyarrow.parquet
import sentencepiece
import torch

import voxmill

HERE = Path(__file__).resolve().parent
GOLDEN = HERE.parent / "tests" / "golden"
SPEECH = HERE.parent / "crates" / "voxmill" / "demo" / "0.flac"
KALDI_FILES = ["wav.scp", "segments", "text", "feats.scp", "utt2spk", "utt2dur"]


def bundle(files):
    """Several files as one input; see src/scratch.rs."""
    as_bytes = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    return b"\x1c\x1c\x1c\x1c".join(name.encode() + b"\n" + data for name, data in as_bytes.items())


def encoded(work, seconds, *recipes):
    """A clip through FFmpeg, for each line of options that ends in a format."""
    for recipe in recipes:
        source = ["ffmpeg", "-v", "error", "-y", "-ss", "0.4", "-t", str(seconds), "-i", SPEECH]
        *options, container = shlex.split(recipe)
        subprocess.run([*source, *options, "-f", container, work / "clip"], check=True)
        yield (work / "clip").read_bytes()


def wav(work):
    codecs = ["u8", "s16le", "s24le", "s32le", "f32le", "f64le", "alaw", "mulaw"]
    yield from encoded(work, 0.002, *(f"-c pcm_{codec} wav" for codec in codecs), "-ac 6 -rf64 always wav")
    yield from encoded(
        work, 0.01, *(f"-ac 2 -c adpcm_{kind} -block_size 64 wav" for kind in ["ms", "ima_wav"])
    )
    yield from encoded(work, 0.2, "-ar 8000 -c libgsm_ms wav", "-c libmp3lame -b:a 8k wav")


def aiff(work):
    codecs = ["s8", "s16be", "s16le", "s24be", "f32be", "mulaw"]
    yield from encoded(work, 0.002, *(f"-c pcm_{codec} aiff" for codec in codecs), "-ac 2 aiff")


def au(work):
    yield from encoded(work, 0.002, "-c pcm_mulaw au", "-ac 2 au", "-c pcm_f32be au")


def gsm(work):
    yield from encoded(work, 0.4, "-ar 8000 -c libgsm gsm")


def sphere(work):
    for options in (["-B"], ["-L", "-c", "2"], ["-e", "mu-law"]):
        subprocess.run(["sox", "-V1", SPEECH, *options, work / "a.sph", "trim", "0.4", "0.002"], check=True)
        yield (work / "a.sph").read_bytes()


def flac(work):
    small = "-metadata_header_padding 0 -frame_size"
    yield from encoded(work, 0.02, f"{small} 32 flac", f"-ac 2 -sample_fmt s32 {small} 64 flac")
    yield from encoded(work, 0.05, f"-ac 3 -ar 11025 -compression_level 12 {small} 192 flac")
    yield from encoded(work, 2, f"-ar 22050 {small} 1024 flac")


def mpeg(work):
    yield from encoded(work, 0.2, "-b:a 8k mp3", "-ac 2 -ar 44100 -q:a 9 -write_id3v1 1 mp3", "-b:a 16k mp2")
    yield from encoded(work, 0.3, "-b:a 8k adts", "-ac 2 -b:a 16k adts", "-ac 2 -aac_pce 1 -b:a 16k adts")


def mp4(work):
    fragments = "-movflags empty_moov -frag_duration 200000"
    yield from encoded(
        work, 0.5, "-b:a 6k mp4", "-ac 2 -b:a 8k -movflags faststart mp4", f"-b:a 6k {fragments} mp4"
    )
    yield from encoded(work, 0.5, "-b:a 6k -frag_duration 200000 mp4", f"-c libopus -b:a 6k {fragments} mp4")
    yield from encoded(work, 0.2, "-ac 2 -aac_pce 1 -b:a 8k mov", "-map 0 -map 0 -c libmp3lame -b:a 8k mp4")
    yield from encoded(
        work, 0.01, "-c alac ipod", "-c flac -strict -2 mp4", "-c pcm_s24le mov", "-ar 96000 -c pcm_s16le mov"
    )


def matroska(work):
    yield from encoded(
        work, 1.1, "-c libopus -b:a 6k -cluster_time_limit 300 webm", "-c libopus -b:a 6k -live 1 webm"
    )
    yield from encoded(work, 0.2, "-ar 8000 -c libvorbis -q:a 0 webm", "-c aac -b:a 8k matroska")
    yield from encoded(work, 0.2, "-map 0 -map 0 -c libmp3lame -b:a 8k matroska")
    yield from encoded(work, 0.01, *(f"-c {codec} matroska" for codec in ["flac", "alac", "pcm_f32le"]))


def ogg(work):
    opus = "-c libopus -page_duration 100000"
    yield from encoded(work, 1.1, f"{opus} -b:a 6k ogg")
    # Mono in each of Opus's modes, which are decoded straight to 16 kHz: SILK, hybrid and CELT.
    voice = f"{opus} -ac 1 -application voip"
    yield from encoded(work, 0.2, f"{voice} -ar 16000 -b:a 14k ogg", f"{voice} -ar 48000 -b:a 24k ogg")
    yield from encoded(work, 0.1, f"{opus} -ac 1 -ar 48000 -application lowdelay -b:a 32k ogg")
    yield from encoded(work, 0.1, f"{opus} -ac 2 -b:a 48k ogg", f"{opus} -ac 6 -b:a 48k ogg")
    yield from encoded(work, 0.2, "-ar 8000 -c libvorbis -q:a 0 -page_duration 50000 ogg")
    yield from encoded(work, 0.02, "-c flac -frame_size 64 ogg")


def model(work):
    (work / "rules").write_text("FF41\t61\n65 301\tE9\nFB01\t66 69\n9\t20\n")
    rules = {"normalization_rule_tsv": work / "rules", "denormalization_rule_tsv": work / "rules"}
    plain = {"normalization_rule_name": "identity"}
    for kind, options in [
        ("unigram", rules | {"user_defined_symbols": ["mill", "<x>"]}),
        ("unigram", plain | {"treat_whitespace_as_suffix": True, "remove_extra_whitespaces": False}),
        ("bpe", rules | {"control_symbols": ["<c>"], "user_defined_symbols": ["ds"]}),
        ("bpe", plain | {"byte_fallback": True, "vocab_size": 290, "split_by_whitespace": False}),
        ("word", plain),
        ("char", plain | {"add_dummy_prefix": False}),
    ]:
        out, lines = io.BytesIO(), iter(["the mill grinds fine", "the miller sings 语音"] * 3)
        options = {"vocab_size": 36, "hard_vocab_limit": False, "minloglevel": 2} | options
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=out, model_type=kind, **options
        )
        yield out.getvalue()


def checkpoint(_):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], True)
    ids = {piece: id for id, piece in enumerate(["<unk>", "|", "t", "h", "th", "▁"])}
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
    steps = {"version": "1.0", "normalizer": {"type": "NFKC"}, "pre_tokenizer": spaces, "decoder": spaces}
    steps["added_tokens"] = [{"id": 6, "content": "<s>"} | flags]
    for model in [
        {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -1.0] for piece in ids]},
        {"type": "BPE", "unk_token": "<unk>", "vocab": ids, "merges": ["t h"]},
        {"type": "WordLevel", "unk_token": "<unk>", "vocab": ids},
    ]:
        yield bundle({"tokenizer.json": json.dumps(steps | {"model": model})})
    config = {"target_lang": "eng", "do_lower_case": True, "added_tokens_decoder": {"6": {"content": "x y"}}}
    yield bundle({"vocab.json": json.dumps({"eng": ids}), "tokenizer_config.json": json.dumps(config)})
    files = {"vocab.json": json.dumps(ids), "merges.txt": "t h\n", "added_tokens.json": '{"<|a|>": 6}'}
    yield bundle(files | {"tokenizer_config.json": '{"tokenizer_class": "GPT2Tokenizer"}'})


def lexicon(_):
    for lang in ("lang_phone", "lang_bpe"):
        yield bundle(
            {name: (GOLDEN / lang / name).read_bytes() for name in ("lexicon.txt", "words.txt", "tokens.txt")}
        )
    yield bundle({"tokens.txt": (GOLDEN / "vocab" / "char.txt").read_bytes()})
    yield bundle({"dictionary": ";;; notes\nTWO  T UW1\nTWO(2) T AH0 # rare\nTOO\t0.5\tT UW1\n"})


def pt(work):
    matrix = torch.arange(12, dtype=torch.int32).reshape(3, 4)
    values = {"views": [matrix.T, matrix[1:, ::2], matrix[0].expand(5, 4)], 7: (None, True, 2.5, -(2**40))}
    for protocol in (2, 4):
        torch.save(
            values | torch.nn.Linear(1, 1).state_dict(), work / f"{protocol}.pt", pickle_protocol=protocol
        )
    for path in [*work.glob("*.pt"), GOLDEN / "lang_bpe" / "L.pt"]:
        yield path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            yield bundle({name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()})


def ark(_):
    for pattern in ("feats/*.ark", "feats/*.txt", "mono/ali.*"):
        yield from (path.read_bytes() for path in (GOLDEN / "kaldi").glob(pattern))
    yield from [b'{"mean_stat": [1.5], "var_stat": [4], "frame_num": 2}', b"a [\n 1 1\n 2 0 ]\n"]
    yield b"a \0BDM \4\2\0\0\0\4\1\0\0\0" + bytes(16)


def scp(work):
    for archive in ark(work):
        yield f"a.ark:{archive.find(b' ') + 1}[0:1,1:1]\n".encode() + archive
    yield from [
        b"flac -c -d -s 'a b' |",
        b"sph2pipe -f wav -p -c 2 a | sox -t wav - -r 16k -b 16 -t wav - remix 2 rate -v 8000 |",
        b'ffmpeg -v 8 -i "a" -ar 16000 -ac 1 -map_channel 0.0.1 -f wav pipe:1 2>/dev/null |',
    ]


def transitions(_):
    yield from (path.read_bytes() for path in (GOLDEN / "kaldi").glob("*/final.mdl"))
    yield b"""<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> </TopologyEntry>
</Topology> <Triples> 1 1 0 0 </Triples> <LogProbs> [ 0 -1 -1 ] </LogProbs> </TransitionModel>"""


def converted(work, to):
    """A manifest of a whole file and a segment, in a format that voxmill writes."""
    shutil.copy(SPEECH, work / "a.flac")
    rows = [
        {"id": "s-a", "text": 'a "b", {c}', "tags": [1]},
        {"id": "s-b", "text": "é", "start": 5, "num_samples": 900},
    ]
    lines = [json.dumps(row | {"audio": "a.flac", "speaker": "s", "split": "dev"}) for row in rows]
    (work / "source.jsonl").write_text("\n".join(lines[: 1 if to == "paddle" else 2]))
    voxmill.Manifest.read(work / "source.jsonl").write(work / to, to=to)
    return work / to


def json_manifests(work):
    texts = [converted(work, to).read_bytes() for to in ("speechbrain-json", "nemo", "paddle", "lhotse")]
    own = (HERE / "manifest.jsonl").read_bytes()
    paddle = (
        '{"utt":"a","input":[{"name":"i","feat":"$root/a.wav","shape":[1.5,80]}],"output":[{"text":"x"}]}'
    )
    array = '[{"path": {"file": "{root}/a.wav", "start": 1, "stop": 9}, "end": 2}]'
    yield from (bundle({"manifest": text}) for text in [*texts, own, gzip.compress(own), paddle, array])
    cut = json.loads(texts[-1].splitlines()[0])
    lhotse = {"recordings.jsonl": cut["recording"], "supervisions.jsonl": cut["supervisions"]}
    yield bundle({name: json.dumps(value) for name, value in lhotse.items()})
    yield bundle({"recordings.jsonl": json.dumps(cut["recording"])})
    resample = {"source_sampling_rate": 8000, "target_sampling_rate": 16000}
    steps = [{"name": "Speed", "kwargs": {"factor": 0.9}}, {"name": "Resample", "kwargs": resample}]
    perturbed = cut | {"recording": cut["recording"] | {"transforms": steps}}
    tracks = [
        {"cut": perturbed, "type": "MonoCut", "offset": 0, "is_snr_reference": True},
        {"cut": cut, "type": "MonoCut", "offset": 0.5, "snr": 10},
        {"cut": {"id": "p", "duration": 1, "sampling_rate": 16000}, "type": "PaddingCut", "offset": 2},
    ]
    for one in (perturbed, {"id": "m", "tracks": tracks, "type": "MixedCut"}):
        yield bundle({"manifest": json.dumps(one)})


def csv(work):
    texts = [converted(work, to).read_bytes() for to in ("speechbrain-csv", "csv", "tsv")]
    typed = 'Title\r\n\r\nFile name;Sentence;Start time;End time\r\na.wav;"x\r\ny";0,5;1,5\r\n'
    old = "ID, duration, wav, wav_opts\na, 1.0, $root/a.wav, start:1 stop:9\n"
    yield from (bundle({"manifest": text}) for text in [*texts, typed, typed.encode("utf-16"), old])


def folder(work):
    kaldi = converted(work, "kaldi")
    files = {f"kaldi/{path.name}": path.read_bytes() for path in kaldi.iterdir() if path.name in KALDI_FILES}
    yield bundle(files | {"kaldi/spk2gender": "s f\n"})
    yield from map(
        bundle,
        [
            {
                "kaldi/feats.scp": "a a.ark:2[0:1]\n",
                "kaldi/utt2num_frames": "a 2\n",
                "kaldi/wav.scp": "a b:3",
            },
            {"ljspeech/metadata.csv": 'a|Dr. "X"|Doctor X\nb|two words\n', "ljspeech/wavs/a.wav": ""},
            {"an4/etc/an4_test.transcription": "<s> YES </s> (a)\nNO (b-c-d)\n", "an4/wav/a.sph": ""},
            {"voice/train.tsv": 'client_id\tpath\tsentence\nc\ta.mp3\t"Hi\n', "voice/clips/a.mp3": ""},
            {"libritts/1/2/1_2.trans.tsv": "1_2_3\tDr. X\tDoctor X\n"},
            {"librispeech/1/2/1-2.trans.txt": "1-2-3 THE MILL\n"},
            {"plain/metadata.csv": "file_name,transcription\n./a.wav,x\n", "plain/a.wav": ""},
            {"plain/a.txt": "the\nmill\n", "plain/a.wav": ""},
        ],
    )


def cues(_):
    grid = '"ooTextFile" "TextGrid" 0 3 <exists> 2 "IntervalTier" "a - words" 0 3 2 0 1 "x ""y""" 1 3 "sil"'
    segment = {"sid": "a_S1", "begin_time": 0, "end_time": 1, "text_tn": "A <COMMA>", "subsets": ["{XL}"]}
    files = {
        "a.srt": "1\n00:00:00,5 --> 00:00:02,000\n{\\an8}<i>a</i>\n\n2\n00:00:01,000 --> 00:00:40,000\nb\n",
        "a.vtt": "WEBVTT\n\nNOTE x\n\nid\n00:01.000 --> 00:02.000\n<v A>a&amp;<00:01.500><c>b</c>\n\n"
        "00:02.000 --> 00:02.010\na&b\n \n",
        "a.TextGrid": grid + ' "TextTier" "p" 0 3 1 1.5 "m" ! note\n',
        "a.stm": ";; x\na A s 0 1 <o,f0> a\na B s 1 2 ignore_time_segment_in_scoring\n",
        "a.rttm": "SPEAKER a 1 0.5 2 <NA> <NA> s <NA> <NA>\n",
        "a.ctm": "a 1 0 0.5 word 0.9\n",
        "GigaSpeech.json": json.dumps({"audios": [{"aid": "a", "path": "a.wav", "segments": [segment]}]}),
    }
    return [bundle({name: text}) for name, text in files.items()]


def parquet(work):
    yield bundle({"manifest": converted(work, "parquet").read_bytes()})
    rows = [
        {"audio": {"bytes": b"RIFF", "path": path}, "text": "hi", "tags": [1, 2]} for path in ("a.wav", None)
    ]
    odd = [{"path": name, "at": datetime(2020, 1, 1), "cost": Decimal("1.5"), "ok": True} for name in "ab"]
    delta = {
        "use_dictionary": False,
        "column_encoding": {"path": "DELTA_BYTE_ARRAY", "at": "DELTA_BINARY_PACKED"},
    }
    for table, options in [
        (rows, {"compression": "none"}),
        (rows, {"compression": "snappy", "row_group_size": 1}),
        (rows, {"compression": "zstd", "data_page_version": "2.0"}),
        (odd, {"compression": "gzip"}),
        (odd, {"compression": "none"} | delta),
    ]:
        out = io.BytesIO()
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(table), out, store_schema=False, write_statistics=False, **options
        )
        yield bundle({"manifest": out.getvalue()})
    samples = pyarrow.Table.from_pylist([{"audio": {"array": [0.5, 0.25], "sampling_rate": 8000}, "n": 1}])
    pyarrow.parquet.write_table(samples, out := io.BytesIO(), store_schema=False)
    configs = "configs: [{config_name: a, data_files: [{split: b, path: '**/[s-t]*'}]}]"
    labels = "dataset_info: {config_name: a, features: [{name: n, dtype: {class_label: {names: [x, y]}}}]}"
    yield bundle(
        {"hub/README.md": f"---\n{configs}\n{labels}\n---\n", "hub/data/train.parquet": out.getvalue()}
    )
    for table in (pyarrow.Table.from_pylist(rows), samples):
        with pyarrow.ipc.new_stream(out := io.BytesIO(), table.schema) as writer:
            writer.write_table(table)
        state = '{"_data_files": [{"filename": "data.arrow"}]}'
        yield bundle({"saved/state.json": state, "saved/data.arrow": out.getvalue()})


def archive(_):
    for mode in ("w", "w:gz", "w:bz2"):
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode=mode) as corpus:
            for name, content in [("c/1/2/1-2-3.flac", b"fLaC"), ("c/1/2/1-2.trans.txt", b"1-2-3 A\n")]:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                corpus.addfile(member, io.BytesIO(content))
        yield out.getvalue()[: 6 * 512]


def pattern(_):
    yield from [b"{00..12..3}.tar", b"_OP_1..2_CL_[3..4]", b"{a,{b,c}}"]


def tar(_):
    members = {
        "a.flac": b"fLaC",
        "a.txt": b"hi\n",
        "a.json": b'{"id":"a","speaker":7}',
        "é" * 60 + ".wav": b"x",
    }
    for dialect in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w", format=dialect) as archive:
            for name, contents in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(contents)
                archive.addfile(member, io.BytesIO(contents))
        files = {"tars/a_0.tar": out.getvalue()[: 12 * 512]}
        yield bundle(files)
    nemo = '{"audio_filepath":"a-sub1.flac","offset":1,"duration":2,"shard_id":0}'
    yield bundle(files | {"tars/tarred_audio_manifest.json": nemo})
    sources = [{"type": "shar", "channels": [0], "source": ""}]
    recording = {"id": "a", "sources": sources, "sampling_rate": 8000, "num_samples": 8000}
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name in ("a.flac", "a.json", "b.nodata", "b.nometa"):
            archive.addfile(tarfile.TarInfo(name))
    shar = {
        "shar/cuts.0.jsonl": json.dumps({"id": "a", "duration": 1, "recording": recording}),
        "shar/recording.0.tar": out.getvalue()[: 6 * 512],
        "shar/score.0.jsonl": '{"cut_id":"a","score":1}',
    }
    yield bundle(shar)


def dataset(work):
    voxmill.pack(converted(work, "jsonl"), work / "packed")
    shutil.copy(HERE / "manifest.jsonl", work / "packed")
    voxmill.Manifest.read(work / "packed")
    description, index = work / "packed/voxmill.json", next(work.glob("packed/.voxmill/index-v2-*[!k]"))
    yield bundle({"voxmill.json": description.read_bytes()})
    yield bundle({"voxmill.json": '{"version":1}', "index": index.read_bytes()[:-16]})


def state(_):
    yield b'\2{"version":1,"epoch":18446744073709551615,"batches":2,"items":1}'
    yield b'\0{"version":1,"epoch":0,"batches":0,"items":0,"settings":{"seed":0,"weights":{"a":1.0}}}'


MAKERS = {
    make.__name__: make
    for make in [
        wav,
        aiff,
        au,
        gsm,
        sphere,
        flac,
        mpeg,
        mp4,
        matroska,
        ogg,
        model,
        checkpoint,
        lexicon,
        pt,
        ark,
        scp,
        transitions,
    ]
}
MAKERS |= {
    make.__name__: make for make in [csv, folder, cues, parquet, tar, archive, pattern, dataset, state]
} | {"json": json_manifests}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for target, make in MAKERS.items():
            work, seeds = Path(scratch, target), Path(scratch, "seeds", target)
            work.mkdir()
            seeds.mkdir(parents=True)
            for number, seed in enumerate(make(work)):
                (seeds / str(number)).write_bytes(seed)
        shutil.copytree(Path(scratch, "seeds"), sys.argv[1], dirs_exist_ok=True)
