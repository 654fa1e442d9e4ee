"""Epochs from FLAC files to shuffled, bucketed, tokenized and padded batches.

The timed region starts at the manifest on disk and ends when the last batch has reached
the main process and the workers have exited. Throughput is in seconds of source audio.

    epoch_wave       waveforms
    epoch_fbank      80-bin filterbanks
    epoch_augment    speed 0.9/1.0/1.1, filterbanks, SpecAugment without time warping
"""

from __future__ import annotations

import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cases import SAMPLE_RATE, Context, Outcome, Timed, register
from corpus import Utterance, read_utterances
from jobs_audio import Samples, read_soundfile, read_sphn
from jobs_dsp import FFT, HOP, MEL_BINS, WINDOW, Transform, asrfront_fbank, lhotse_extractor, tuned_fbank
from jobs_text import load_model, pad_ids

BATCH_SECONDS, BUCKETS = 200, 30
SPEEDS = (0.9, 1.0, 1.1)
FREQ_MASKS, FREQ_WIDTH, TIME_MASKS, TIME_SHARE = 2, 27, 10, 0.15
TOKENIZER = "models/unigram500.model"


class Batch(NamedTuple):
    inputs: Any
    lengths: Any
    tokens: Any
    token_lengths: Any


Loader = Callable[[Context, str], Iterable[Batch]]
# An utterance's mono samples, and their rate.
Source = Callable[[Utterance], tuple[Samples, int]]
# One batch to be made: each utterance with its speed.
Plan = list[tuple[Utterance, float]]


def lhotse_loader(ctx: Context, mode: str, stored: bool = False, in_scratch: bool = False) -> Iterator[Batch]:
    """The icefall recipes' arrangement, which tokenizes in the training loop."""
    from lhotse import CutSet, dataset
    from torch.utils.data import DataLoader

    cuts = CutSet.from_jsonl_lazy((ctx.scratch if stored or in_scratch else ctx.data) / "cuts.jsonl.gz")
    transforms = []
    if mode == "augment":
        rng = random.Random(0)
        # Before the sampler, so that it buckets by the new durations.
        cuts = cuts.map(lambda cut: cut if (speed := rng.choice(SPEEDS)) == 1 else cut.perturb_speed(speed))
        transforms.append(dataset.SpecAugment(time_warp_factor=None, p=1.0))
    if stored:
        strategy = dataset.PrecomputedFeatures()
    elif mode == "wave":
        strategy = dataset.AudioSamples()
    else:
        strategy = dataset.OnTheFlyFeatures(lhotse_extractor(), use_batch_extract=False)
    sampler = dataset.DynamicBucketingSampler(
        cuts, max_duration=BATCH_SECONDS, num_buckets=BUCKETS, shuffle=True
    )
    data = dataset.K2SpeechRecognitionDataset(input_strategy=strategy, input_transforms=transforms)
    model = load_model(ctx.data / TOKENIZER)
    for batch in DataLoader(data, sampler=sampler, batch_size=None, num_workers=ctx.workers):
        labels = batch["supervisions"]
        lengths = labels["num_samples" if mode == "wave" else "num_frames"]
        yield Batch(batch["inputs"], lengths, *pad_ids(model.encode(labels["text"], num_threads=1)))


def speechbrain_loader(ctx: Context, mode: str) -> Iterator[Batch]:
    """Its recipes compute features in the model; here they run in the workers, to use every core."""
    import torch
    from speechbrain.augment.freq_domain import SpectrogramDrop
    from speechbrain.augment.time_domain import SpeedPerturb
    from speechbrain.dataio.batch import PaddedBatch
    from speechbrain.dataio.dataio import read_audio
    from speechbrain.dataio.dataset import DynamicItemDataset
    from speechbrain.dataio.sampler import DynamicBatchSampler
    from speechbrain.lobes.features import Fbank

    if mode != "wave":
        ctx.notes["kaldi_features"] = False
    model = load_model(ctx.data / TOKENIZER)
    data = DynamicItemDataset.from_csv(str(ctx.data / "utterances.csv"))
    data.add_dynamic_item(read_audio, takes="wav", provides="sig")
    data.add_dynamic_item(lambda text: torch.LongTensor(model.encode(text)), takes="wrd", provides="tokens")
    data.set_output_keys(["id", "sig", "tokens"])
    sampler = DynamicBatchSampler(data, BATCH_SECONDS, BUCKETS, length_func=lambda row: row["duration"])
    fbank, perturb = Fbank(n_fft=FFT, n_mels=MEL_BINS), SpeedPerturb(SAMPLE_RATE)
    drop_bins = SpectrogramDrop(1, FREQ_WIDTH, FREQ_MASKS, FREQ_MASKS, dim=2)
    drop_frames = SpectrogramDrop(1, 20, TIME_MASKS, TIME_MASKS, dim=1)

    @torch.no_grad()
    def collate(examples: list[dict[str, Any]]) -> Batch:
        batch = PaddedBatch(examples)
        (inputs, shares), (tokens, token_shares) = batch.sig, batch.tokens
        if mode == "fbank":
            inputs = fbank(inputs)
        elif mode == "augment":
            inputs = drop_frames(drop_bins(fbank(perturb(inputs))))
        return Batch(
            inputs, (shares * inputs.shape[1]).round(), tokens, (token_shares * tokens.shape[1]).round()
        )

    yield from torch.utils.data.DataLoader(
        data, batch_sampler=sampler, collate_fn=collate, num_workers=ctx.workers
    )


def plan_epoch(ctx: Context, mode: str) -> list[Plan]:
    """Sort by a jittered duration, cut at the padded budget, and shuffle the batches."""
    rng = random.Random(0)
    items = [(u, rng.choice(SPEEDS) if mode == "augment" else 1.0) for u in read_utterances(ctx.data)]
    items.sort(key=lambda item: item[0].duration / item[1] + rng.uniform(0, 0.5))
    plans: list[Plan] = [[]]
    for utterance, speed in items:
        if plans[-1] and (len(plans[-1]) + 1) * utterance.duration / speed > BATCH_SECONDS:
            plans.append([])
        plans[-1].append((utterance, speed))
    rng.shuffle(plans)
    return plans


def spec_augment(features: Samples) -> None:
    frames = len(features)
    for _ in range(FREQ_MASKS):
        width = random.randint(0, FREQ_WIDTH)
        start = random.randint(0, MEL_BINS - width)
        features[:, start : start + width] = 0
    for _ in range(TIME_MASKS):
        width = random.randint(0, int(frames * TIME_SHARE / TIME_MASKS))
        start = random.randint(0, frames - width)
        features[start : start + width] = 0


def assemble(plan: Plan, items: Sequence[Samples], model: Any, mode: str) -> Batch:
    import torch

    inputs = np.zeros((len(items), max(map(len, items)), *items[0].shape[1:]), np.float32)
    for row, item in zip(inputs, items, strict=True):
        row[: len(item)] = item
        if mode == "augment":
            spec_augment(row[: len(item)])
    tokens = pad_ids(model.encode([utterance.text for utterance, _ in plan], num_threads=1))
    return Batch(torch.from_numpy(inputs), np.array([len(item) for item in items]), *tokens)


def whole_file(read: Callable[[str], Samples]) -> Source:
    return lambda utterance: (read(utterance.audio), SAMPLE_RATE)


def lean_batch_maker(
    ctx: Context, mode: str, read: Source, make_fbank: Callable[[], Transform] = tuned_fbank
) -> Callable[[Plan], Batch]:
    """A fast part for each step: `read`, soxr, an fbank, SentencePiece."""
    import soxr

    model, fbank = load_model(ctx.data / TOKENIZER), make_fbank()

    def load(utterance: Utterance, speed: float) -> Samples:
        samples, rate = read(utterance)
        if rate * speed != SAMPLE_RATE:
            samples = soxr.resample(samples, rate * speed, SAMPLE_RATE)
        return samples if mode == "wave" else fbank(samples)

    return lambda plan: assemble(plan, [load(*item) for item in plan], model, mode)


def lean_dataloader(ctx: Context, mode: str, read: Source | None = None) -> Iterable[Batch]:
    from torch.utils.data import DataLoader

    make = lean_batch_maker(ctx, mode, read or whole_file(read_sphn))
    return DataLoader(plan_epoch(ctx, mode), batch_size=None, collate_fn=make, num_workers=ctx.workers)


def lean_threads(ctx: Context, mode: str) -> Iterator[Batch]:
    """The same parts on threads, so that no batch crosses a process."""
    # sphn decodes faster than soundfile, but it holds the GIL.
    read = whole_file(read_sphn if ctx.workers < 2 else read_soundfile)
    return on_threads(ctx, mode, lean_batch_maker(ctx, mode, read))


def lean_asrfront(ctx: Context, mode: str) -> Iterator[Batch]:
    """Threads again, with asrfront's decoder and fbank, which both release the GIL."""
    import asrfront

    return on_threads(ctx, mode, lean_batch_maker(ctx, mode, whole_file(asrfront.load), asrfront_fbank))


def on_threads(ctx: Context, mode: str, make: Callable[[Plan], Batch]) -> Iterator[Batch]:
    threads = max(1, ctx.workers)
    pending: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for plan in plan_epoch(ctx, mode):
            pending.append(pool.submit(make, plan))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def dali_loader(ctx: Context, mode: str) -> Iterator[Batch]:
    """DALI's CPU operators, fed with the lean loader's batch plan."""
    from nvidia.dali import fn, pipeline_def, types

    if mode != "wave":
        ctx.notes["kaldi_features"] = False
    plans, model = plan_epoch(ctx, mode), load_model(ctx.data / TOKENIZER)

    def files() -> Iterator[list[Any]]:
        return ([np.fromfile(u.audio, np.uint8) for u, _ in plan] for plan in plans)

    def scales() -> Iterator[list[Any]]:
        return ([np.array(1 / speed, np.float32) for _, speed in plan] for plan in plans)

    @pipeline_def(batch_size=max(map(len, plans)), num_threads=max(1, ctx.workers), device_id=None)
    def graph() -> Any:
        audio, _ = fn.decoders.audio(fn.external_source(files()), dtype=types.FLOAT, downmix=True)
        if mode == "augment":
            audio = fn.audio_resample(audio, scale=fn.external_source(scales()))
        if mode == "wave":
            return audio
        emphasized = fn.preemphasis_filter(audio)
        power = fn.spectrogram(emphasized, nfft=FFT, window_length=WINDOW, window_step=HOP, layout="tf")
        return fn.to_decibels(fn.mel_filter_bank(power, nfilter=MEL_BINS, sample_rate=SAMPLE_RATE))

    pipeline = graph()
    for plan in plans:
        (output,) = pipeline.run()
        yield assemble(plan, [np.asarray(output[i]) for i in range(len(plan))], model, mode)


def voxmill_loader(ctx: Context, mode: str, **options: Any) -> Any:
    """From the same manifest as the lean loaders', so it also probes every file first."""
    import voxmill

    if mode == "augment":
        masks = {
            "freq_masks": FREQ_MASKS,
            "freq_width": FREQ_WIDTH,
            "time_masks": TIME_MASKS,
            "probability": 1,
        }
        options |= {"speed": SPEEDS, "spec_augment": masks | {"time_share": TIME_SHARE, "time_warp": 0}}
    return voxmill.Loader(
        ctx.data / "utterances.jsonl",
        tokenizer=ctx.data / TOKENIZER,
        features="waveform" if mode == "wave" else "fbank",
        max_duration=BATCH_SECONDS,
        threads=ctx.cores,
        **options,
    )


def voxmill_epochs(ctx: Context, mode: str, **options: Any) -> Iterator[Batch]:
    loader, mates = voxmill_loader(ctx, mode, **options), []
    for _ in range(ctx.epochs):
        mates.append([])
        for batch in loader:
            mates[-1].append(batch.ids)
            yield Batch(batch.inputs, batch.input_lengths, batch.tokens, batch.token_lengths)
    if len(mates) > 1:
        ctx.notes["recurring_mates"] = round(recurring_mates(*mates[:2]), 3)


def recurring_mates(first: list[list[str]], second: list[list[str]]) -> float:
    """The mean share of an utterance's batch-mates that it has again in the next epoch."""
    again = {key: batch for batch in map(set, second) for key in batch}
    shares = [(len(again[key].intersection(ids)) - 1) / max(len(ids) - 1, 1) for ids in first for key in ids]
    return sum(shares) / len(shares)


def repeated(loader: Loader, ctx: Context, mode: str) -> Iterator[Batch]:
    for _ in range(ctx.epochs):
        yield from loader(ctx, mode)


def epoch(loader: Loader, mode: str, ctx: Context) -> Timed:
    """`loader` yields the batches of `ctx.epochs` epochs."""
    utterances = read_utterances(ctx.data) * ctx.epochs

    def run() -> Outcome:
        started = time.perf_counter()
        batches = seen = used = slots = tokens = 0
        for batch in loader(ctx, mode):
            if not batches:
                ctx.notes["first_batch_s"] = round(time.perf_counter() - started, 3)
            batches += 1
            seen += len(batch.inputs)
            used += int(batch.lengths.sum())
            slots += batch.inputs.shape[0] * batch.inputs.shape[1]
            tokens += int(batch.token_lengths.sum())
        if seen != len(utterances):
            raise RuntimeError(f"the epoch held {seen} of {len(utterances)} utterances")
        ctx.notes |= {"padding": round(1 - used / slots, 4), "batches": batches, "tokens": tokens}
        ctx.notes["workers"] = ctx.workers
        return Outcome(sum(utterance.duration for utterance in utterances))

    return run


def epoch_from_stored_features(ctx: Context) -> Timed:
    """What icefall does by default: extract once (here, in setup_s), then read lilcom chunks."""
    from lhotse import CutSet, Fbank, LilcomChunkyWriter

    cuts = CutSet.from_file(ctx.data / "cuts.jsonl.gz")
    stored = cuts.compute_and_store_features(
        Fbank(), ctx.scratch / "features", storage_type=LilcomChunkyWriter
    )
    stored.to_file(ctx.scratch / "cuts.jsonl.gz")
    ctx.notes["stored_mb"] = round((ctx.scratch / "features.lca").stat().st_size / 2**20)
    return epoch(partial(repeated, partial(lhotse_loader, stored=True)), "fbank", ctx)


LHOTSE = "lhotse.dataset sentencepiece"
LEAN = "torch torchaudio soundfile sphn soxr sentencepiece"
SPEECHBRAIN = (
    "speechbrain.lobes.features speechbrain.augment.time_domain speechbrain.dataio.sampler sentencepiece"
)
for mode in ("wave", "fbank", "augment"):
    for peer, imports, loader in (
        ("lhotse", LHOTSE, lhotse_loader),
        ("speechbrain", SPEECHBRAIN, speechbrain_loader),
        ("dali-cpu", "nvidia.dali torch sentencepiece", dali_loader),
        ("lean-dataloader", LEAN, lean_dataloader),
        ("lean-threads", LEAN, lean_threads),
        ("lean-asrfront", "asrfront torch soxr sentencepiece", lean_asrfront),
    ):
        register(f"epoch_{mode}", peer, "audio_s", imports, partial(epoch, partial(repeated, loader), mode))
    register(f"epoch_{mode}", "voxmill", "audio_s", "voxmill", partial(epoch, voxmill_epochs, mode))
fast_epochs = partial(voxmill_epochs, quality="fast")
register("epoch_augment", "voxmill-fast", "audio_s", "voxmill", partial(epoch, fast_epochs, "augment"))
register("epoch_fbank", "lhotse-precomputed", "audio_s", LHOTSE, epoch_from_stored_features)
