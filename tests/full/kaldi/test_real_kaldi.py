"""Tables, alignments and torch.save files, against the real programs on real recipes."""

import gzip
import subprocess

import numpy as np
import pytest

from references import kaldi_programs
from support import command
from voxmill import kaldi, pt


def real(program, *arguments, **options):
    return subprocess.run(
        [kaldi_programs() / program, *arguments], capture_output=True, check=True, **options
    ).stdout


def ours(*arguments, **options):
    return command("kaldi", *arguments, text=False, **options).stdout


@pytest.mark.parametrize("folder", ["punjabi/exp/mono_ali", "punjabi/exp/tri1_ali", "yesno/exp/mono"])
@pytest.mark.parametrize(
    ("tool", "output"),
    [
        ("ali-to-pdf", "ark:-"),
        ("ali-to-phones", "ark,t:-"),
        ("ali-to-phones --per-frame=true", "ark:-"),
        ("ali-to-phones --write-lengths=true", "ark:-"),
        ("ali-to-phones --ctm-output=true", "-"),
        ("ali-to-phones --ctm-output=true --frame-shift=0.03", "-"),
    ],
)
def test_real_alignments_give_kaldis_bytes(data, folder, tool, output):
    arguments = [*tool.split(), "final.mdl", "ark:gunzip -c ali.*.gz|", output]
    assert (
        ours(*arguments, cwd=data / "kaldi" / folder) == real(*arguments, cwd=data / "kaldi" / folder) != b""
    )


def test_shuffled_and_cut_alignments_are_segmented_as_kaldi_does(data, tmp_path):
    folder, rng = data / "kaldi/punjabi/exp/mono_ali", np.random.default_rng(0)
    pieces = [piece for _, ids in kaldi.read(folder / "ali.1.gz") for piece in np.array_split(ids, 20)]
    joined = (np.concatenate([pieces[n] for n in rng.integers(len(pieces), size=2)]) for _ in range(2000))
    kaldi.write(tmp_path / "ali", ((f"u{n}", ids) for n, ids in enumerate([*pieces, *joined])))
    for flag in ("--write-lengths", "--per-frame"):
        arguments = ["ali-to-phones", flag, folder / "final.mdl", f"ark:{tmp_path}/ali", "ark,t:-"]
        assert ours(*arguments).splitlines() == real(*arguments).splitlines()


@pytest.mark.parametrize(
    "name",
    [
        "punjabi/mfcc_feats/train/raw_mfcc_train.1.ark",
        "punjabi/mfcc_feats/train/cmvn_train.ark",
        "kaldi-io/feats.ark",
        "kaldi-io/feats_ascii.ark",
        "kaldi-io/feats_compressed.ark",
    ],
)
@pytest.mark.parametrize("output", ["ark:-", "ark,t:-"])
def test_real_features_give_kaldis_bytes(data, name, output):
    arguments = ["copy-feats", f"ark:{data}/kaldi/{name}", output]
    assert ours(*arguments) == real(*arguments)


@pytest.mark.parametrize("method", range(1, 8))
def test_compression_gives_kaldis_bytes_both_ways(data, method, tmp_path):
    rng = np.random.default_rng(method)
    items = {
        f"r{rows}": rng.normal(0, 10.0 ** (rows % 5 - 2), (rows, 7)).astype(np.float32)
        for rows in range(1, 70)
    }
    items |= {"flat": np.full((9, 2), 3, np.float32)} | dict(kaldi.read(data / "kaldi/kaldi-io/feats.ark"))
    kaldi.write(tmp_path / "in", items)
    arguments = [
        "copy-feats",
        "--compress=true",
        f"--compression-method={method}",
        f"ark:{tmp_path}/in",
        "ark:-",
    ]
    compressed = ours(*arguments)
    assert compressed == real(*arguments)
    assert ours("copy-feats", "ark:-", "ark:-", input=compressed) == real(
        "copy-feats", "ark:-", "ark:-", input=compressed
    )


@pytest.mark.parametrize(
    ("name", "program"), [("ali", "copy-int-vector"), ("conf", "copy-vector"), ("feats", "copy-matrix")]
)
@pytest.mark.parametrize("form", ["ark,scp", "ark,t,scp"])
def test_kaldi_reads_our_archives_through_their_scp(data, name, program, form, tmp_path):
    source = data / "kaldi/kaldi-io" / f"{name}.ark"
    kaldi.write(f"{form}:{tmp_path}/a.ark,{tmp_path}/a.scp", kaldi.read(source))
    expected = real(program, f"ark:{source}", "ark,t:-")
    assert real(program, f"scp:{tmp_path}/a.scp", "ark,t:-") == expected
    kaldi.write(f"ark,t:{tmp_path}/b.gz", kaldi.read(tmp_path / "a.scp"))
    assert gzip.decompress((tmp_path / "b.gz").read_bytes()) == expected


def test_torch_and_we_read_each_others_files(tmp_path):
    import torch

    grid = torch.arange(24).reshape(2, 3, 4)
    views = [grid, grid[1], grid.permute(2, 0, 1)[::2], grid[:0], grid[0, 1, 2], grid[:, :1].expand(2, 5, 4)]
    tensors = {
        f"{dtype} {n}": view.to(dtype)
        for n, view in enumerate(views)
        for dtype in (torch.int64, torch.float16, torch.bool)
    }
    tensors |= torch.nn.Linear(2, 3).state_dict()
    plain = [0, 255, 65535, -1, 2**31, -(2**63), "é", 0.1, (None, True)]
    torch.save([plain, tensors, torch.nn.Linear(1, 1).state_dict()], tmp_path / "theirs.pt")
    pt.save(pt.load(tmp_path / "theirs.pt"), tmp_path / "ours.pt")
    found_plain, found, state = torch.load(tmp_path / "ours.pt", weights_only=True, mmap=True)
    assert (found_plain, list(state)) == (plain, ["weight", "bias"])
    torch.testing.assert_close(found, tensors, rtol=0, atol=0)
    torch.save(torch.nn.Linear(1, 1), tmp_path / "module.pt")
    with pytest.raises(ValueError, match="torch.nn.modules.linear.Linear"):
        pt.load(tmp_path / "module.pt")


def test_kaldi_computes_our_statistics_from_our_features(data, tmp_path):
    kaldi.store_features(data / "aishell", tmp_path)
    real("compute-cmvn-stats", "scp:feats.scp", "global", cwd=tmp_path)
    real("compute-cmvn-stats", "--spk2utt=ark:spk2utt", "scp:feats.scp", "ark:speakers", cwd=tmp_path)
    # Kaldi squares in float32.
    np.testing.assert_allclose(
        kaldi.read_at(tmp_path / "global_cmvn.stats"), kaldi.read_at(tmp_path / "global"), rtol=1e-7
    )
    for (key, found), (speaker, expected) in zip(
        kaldi.read(tmp_path / "cmvn.scp"), kaldi.read(tmp_path / "speakers"), strict=True
    ):
        assert key == speaker
        np.testing.assert_allclose(found, expected, rtol=1e-7)
    normalised = real(
        "apply-cmvn", "--norm-vars", "global_cmvn.stats", "scp:feats.scp", "ark:-", cwd=tmp_path
    )
    (tmp_path / "normalised").write_bytes(normalised)
    frames = np.concatenate([matrix for _, matrix in kaldi.read(tmp_path / "normalised")]).astype(np.float64)
    np.testing.assert_allclose([frames.mean(0) + 1, frames.std(0)], 1, atol=1e-5)
