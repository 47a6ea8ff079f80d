"""The `statewise` command. Nothing heavy is imported until the arguments are understood."""

import sys
from collections.abc import Sequence
from importlib import import_module

from statewise.cli.parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = parse(sys.argv[1:] if argv is None else argv)

    def command() -> None:
        getattr(import_module(f"statewise.cli.{args.module}"), args.command)(args)

    from statewise.cli.terminal import guarded

    return guarded(command)
