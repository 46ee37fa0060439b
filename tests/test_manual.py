"""The examples in the manual run as written."""

import re

from support import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shot.toml").write_text(blocks("README.md", "toml")[0])
    pages = ["README.md", *sorted(ROOT.glob("docs/*.md"))]
    examples = [code for page in pages for code in blocks(page, "python")]
    assert len(examples) >= 3
    for code in examples:
        names = {}
        exec(code, names)
        assert names["result"].complete
