"""Ways to watch and to kill a job that writes."""

import signal

from support import python

# The system kills a process that writes past this limit, which is a kill at a known moment.
KILLED = """
import resource, runpy, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
runpy.run_module("voxmill", run_name="__main__")
"""


def kill_at(size, *arguments, **options):
    """Run the `voxmill` command until any file that it writes passes `size` bytes."""
    python("-B", "-c", KILLED, size, *arguments, status=-signal.SIGXFSZ, **options)


def everything(folder):
    """The bytes of each file, hidden ones included, but for a dataset's index."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    names = ((str(path.relative_to(folder)), path) for path in found)
    return {name: path.read_bytes() for name, path in names if ".voxmill/index" not in name}


def visible(folder):
    return {name: data for name, data in everything(folder).items() if ".voxmill" not in name}
