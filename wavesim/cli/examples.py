"""The bundled scenarios: listing them, and copying one out."""

import difflib
import itertools
import runpy
import tempfile
import textwrap
from pathlib import Path

from wavesim.errors import ScenarioError

_PACKAGE = Path(__file__).parent.parent


def _folder() -> Path:
    """A wheel has them inside the package, and a checkout beside it."""
    return next(filter(Path.is_dir, (_PACKAGE / "scenarios", _PACKAGE.parent / "scenarios")))


def _examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_folder().glob("*.toml"))}


def _heading(path: Path) -> list[str]:
    lines = path.read_text("utf-8").splitlines()
    return [line[2:] for line in itertools.takewhile(lambda line: line.startswith("#"), lines)]


def print_list() -> None:
    for name, path in _examples().items():
        sentence = " ".join(_heading(path)).split(". ")[0].rstrip(".")
        print(textwrap.fill(sentence, 100, initial_indent=f"{name:13}", subsequent_indent=" " * 13))


def copy(given: str) -> None:
    examples, name = _examples(), given.removesuffix(".toml")
    if name not in examples:
        near = difflib.get_close_matches(name, examples, 1)
        hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(examples)}"
        raise ScenarioError(f"no example is called {given}; {hint}")
    scenario = Path(examples[name].name)
    files = {scenario: examples[name].read_bytes()}
    if scenario.exists() and scenario.read_bytes() != files[scenario]:
        raise ScenarioError(f"{scenario} is here already and differs; move it, or go elsewhere")
    files |= _matrices(name)
    try:
        for path, content in files.items():
            if path.exists():
                print(f"{path} is here already, and is kept")
            else:
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
                print(f"wrote {path}")
    except OSError as error:
        raise ScenarioError(f"cannot write here ({error}); go to another folder") from error
    print("", *_heading(examples[name]), "", f"Run it with: wavesim run {scenario}", sep="\n")


def _matrices(name: str) -> dict[Path, bytes]:
    """They are computed and not shipped, by a function that has the scenario's name."""
    make = runpy.run_path(str(_folder() / "make_matrices.py")).get(name)
    with tempfile.TemporaryDirectory() as work:
        if make:
            make(Path(work))
        return {Path("matrices", path.name): path.read_bytes() for path in Path(work).iterdir()}
