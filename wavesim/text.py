"""Text files, in whichever encoding and line endings an editor or a spreadsheet gave them."""

import codecs
import re
from pathlib import Path

from wavesim.errors import ScenarioError


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(most_bytes + 1)
    except OSError as error:
        raise ScenarioError(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(raw) > most_bytes:
        raise ScenarioError(
            f"{path} is over {most_bytes >> 20} MB; keep large arrays in .npy files"
        )
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16", errors="replace")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", errors="replace")
    if "\0" in text:
        raise ScenarioError(f"{path} is not a text file; save it as UTF-8 text")
    return re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a")
