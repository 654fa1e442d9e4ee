"""The modules of the corpus crate depend one way: the manifest knows no format, and no format a layout."""

import re

import pytest

from support import ROOT

SOURCE = ROOT / "crates/corpus/src"
LAYERS = [
    {"fault", "file_names", "json", "listing", "options", "paths", "split_names", "tally"},
    {"builder", "fields"},
    {"manifest"},
    {"formats"},
    {"layouts"},
]
#: What the crate's root exports from a layer above the first.
EXPORTED = {"Manifest": "manifest", "Probe": "manifest", "Format": "formats", "WriteOptions": "formats"}


@pytest.mark.parametrize("level", range(len(LAYERS)))
def test_no_module_uses_one_above_it(level):
    modules = {path.stem for path in SOURCE.iterdir()}
    assert LAYERS[level] <= modules
    above = modules.difference(*LAYERS[: level + 1])
    for path in SOURCE.rglob("*.rs"):
        if path.relative_to(SOURCE).parts[0].removesuffix(".rs") in LAYERS[level]:
            code = re.sub(r"//.*", "", path.read_text().split("#[cfg(test)]")[0])
            names = re.findall(r"\w+", " ".join(re.findall(r"crate::(\{[^}]*\}|\w+)", code)))
            assert not {EXPORTED.get(name, name) for name in names} & above, path
