"""The versions that stored files carry."""

__version__ = "0.1.0"

FORMAT_VERSION = 1
