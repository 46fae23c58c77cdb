"""The manual keeps up with the code. `make install-test` follows its commands, and `make docs` builds it."""

import importlib
import re
import runpy
import shlex
from pathlib import Path

import pytest

import risfleet

ROOT = Path(__file__).parents[1]
WRITTEN = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "docs/reference/api.md"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MOST_WORDS = 25_000


@pytest.fixture(scope="module")
def generate():
    return runpy.run_path(str(ROOT / "docs/generate.py"))


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(language, pages=WRITTEN):
    return re.findall(rf"^```{language}\n(.*?)^```", "\n".join(map(text, pages)), re.MULTILINE | re.DOTALL)


def test_the_generated_reference_is_current(generate):
    stale = [file.name for file, content in generate["pages"]().items() if text(file) != content]
    assert stale == [], "run `python docs/generate.py`"


def test_the_manual_stays_short():
    assert sum(len(text(page).split()) for page in WRITTEN) <= MOST_WORDS


def test_the_readme_lists_every_page():
    links = (f"({page.relative_to(ROOT).as_posix()})" for page in PAGES[1:])
    assert [link for link in links if link not in text(ROOT / "README.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_in_the_repository(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text(page)):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_pages_that_the_source_names_exist():
    sources = [file for kind in ("py", "toml", "c") for file in ROOT.glob(f"[a-z]*/**/*.{kind}")]
    sources = [file for file in sources if file.relative_to(ROOT).parts[0] not in ("build", "runs")]
    named = {name for file in sources for name in re.findall(r"docs/[\w/-]+\.md", text(file))}
    assert len(named) > 5
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_shown_exists_with_its_options(generate):
    commands = dict(generate["commands"]())
    shown = re.findall(r"^risfleet (.*)", "".join(blocks("sh")).replace("\\\n", ""), re.MULTILINE)
    assert len(shown) > 40
    for line in shown:
        words = shlex.split(line, comments=True)
        command = commands.get(" ".join(words[:2])) or commands[words[0]]
        known = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def test_every_python_name_shown_exists():
    listed = re.findall(r"auto(?!module)\w+:: (\S+)\.(\w+)", "".join(blocks("{eval-rst}")))
    imported = re.findall(r"^from (risfleet\S*) import (\w+)", "".join(blocks("python")), re.MULTILINE)
    assert set(risfleet.__all__) <= {name for _, name in listed}
    assert imported
    assert [
        name for path, name in listed + imported if not hasattr(importlib.import_module(path), name)
    ] == []
