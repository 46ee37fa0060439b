"""The command line. Nothing heavy is imported until a command needs it."""

from wavesim.cli.commands import main

__all__ = ["main"]
