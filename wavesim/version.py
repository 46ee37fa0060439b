"""The versions that stored files carry."""

__version__ = "0.1.0"

FORMAT_VERSION = 1

# The rules by which a scenario becomes arithmetic. A change to a default that alters results
# raises it, and keeps the old rule for runs that store a lower number. A run that stores none has
# version 1.
NUMERICS_VERSION = 3
