import inspect
import os
import re
import subprocess

import pytest

import chart
import voxmill
from manual import IN_FULL, NOT_RUN, PAGES, VOXMILL, blocks, environment, follow, shell
from manual_files import furnish


@pytest.mark.parametrize("page", [page for page in PAGES if page not in IN_FULL])
def test_examples_run(page, tmp_path):
    follow(page, furnish(tmp_path))


def test_every_line_that_is_left_out_is_still_in_the_manual():
    lines = [line for page in PAGES for _, _, code in blocks(page) for line in code.splitlines()]
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in lines)] == []


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def helps(*words):
    """The words and the help of a command, and of each one below it."""
    # An example must survive a narrow terminal, where longer lines are wrapped.
    text = subprocess.check_output([VOXMILL, *words, "--help"], text=True, env={"COLUMNS": "80"})
    yield words, text
    listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (?!help )(\S+)", listing, re.MULTILINE):
        yield from helps(*words, name)


def test_every_command_has_an_example_that_runs(tmp_path):
    examples = {}
    for words, text in helps():
        found = re.search(r"^Examples?:\n(.+)", text, re.MULTILINE | re.DOTALL)
        assert found and " ".join(["voxmill", *words]) in found[1], words
        examples[words] = found[1]
    assert ("kaldi", "copy-feats") in examples
    shell("".join(examples.values()), cwd=furnish(tmp_path), env=os.environ | environment(tmp_path))


def test_the_generated_pages_have_every_flag_and_keyword():
    options = PAGES["options.md"].read_text()
    both = PAGES["commands.md"].read_text() + options
    spelt_otherwise = {"--from", "--var", "--column", "--default", "--help", "--version"}
    for words, text in helps():
        for flag in set(re.findall(r"^ {2,6}(--[\w-]+)", text, re.MULTILINE)) - spelt_otherwise:
            keyword = flag.removeprefix("--").replace("-", "_")
            assert re.search(rf"`{flag}[ `]", both) or f"| `{keyword}` |" in options, (words, flag)
    for function in (voxmill.Loader, voxmill.TextLoader, voxmill.Fbank, voxmill.streams.Audio):
        keywords = set(inspect.signature(function).parameters) - {"source", "threads"}
        assert {name for name in keywords if f"| `{name}` |" not in options} == set()


def test_the_chart_shows_the_table():
    assert chart.CHART.read_text() == chart.draw(chart.PAGE.read_text())
