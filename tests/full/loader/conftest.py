import textwrap

import pytest

import voxmill
from environments import python_env
from support import python

# Apart from the peers, since transformers needs an older `tokenizers` than the benchmark times.
FRAMEWORKS = ["torch==2.11.0", "transformers>=4.50", "lightning==2.6.6", "jax==0.10.2", "paddlepaddle==3.3.1"]


@pytest.fixture(scope="session")
def librispeech(data, tmp_path_factory):
    """The real clips, prepared."""
    folder = tmp_path_factory.mktemp("librispeech") / "data"
    voxmill.prepare(data / "librispeech", folder)
    return folder


@pytest.fixture(scope="session")
def every_id(data):
    found = sorted(path.stem for path in (data / "librispeech").rglob("*.flac"))
    assert len(found) == 260
    return found


@pytest.fixture
def script(tmp_path):
    """Runs Python source where the frameworks are installed, and returns what it printed."""
    interpreter = python_env("frameworks", FRAMEWORKS)

    def run(source, *arguments, **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        return python(
            tmp_path / "script.py", *arguments, cwd=tmp_path, interpreter=interpreter, **options
        ).stdout

    return run
