import textwrap

import pytest

import voxmill
from references import frameworks_python
from support import python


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
    interpreter = frameworks_python()

    def run(source, *arguments, **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        return python(
            tmp_path / "script.py", *arguments, cwd=tmp_path, interpreter=interpreter, **options
        ).stdout

    return run
