import re
from pathlib import Path

import pytest
import yaml
from samples import write_stripes

from distbow.experiment.job import load_job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_python_examples_run(cluster, workspace, tmp_path, monkeypatch, capsys):
    write_stripes(tmp_path / "photos", 8)
    workspace.rename(tmp_path / "distbow-workspace")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / "docs" / "python.md", "python")), {})
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("plc", "['flat']", "bagofwords__coder__K"))


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "yaml")])
def test_the_job_examples_are_valid(text):
    assert load_job({"dataset": "photos", **yaml.safe_load(text)}).configurations


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
