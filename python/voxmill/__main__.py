"""The `voxmill` command."""

import signal
import sys

from ._native import command


def main() -> int:
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command.run(["voxmill", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
