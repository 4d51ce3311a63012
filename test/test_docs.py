import re
import runpy

import manual
import pytest
from helpers import ROOT

from robot_dynamics.cli.main import commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def pages_with(wanted):
    chosen = (page for page in PAGES if any(map(wanted, manual.blocks(page))))
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in chosen]


@pytest.mark.parametrize("script", ["make_settings.py", "make_api.py"])
def test_a_generated_page_is_current(script):
    names = runpy.run_path(str(ROOT / "docs" / script))
    assert names["PAGE"].read_text(encoding="utf-8") == names["page"](), f"run docs/{script}"


@pytest.mark.parametrize("page", pages_with(lambda block: block.language in ("python", "yaml")))
def test_examples_run(page, tmp_path, monkeypatch):
    manual.run(page, tmp_path, monkeypatch, slow=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with(lambda block: block.is_slow))
def test_commands_run(page, tmp_path, monkeypatch):
    manual.run(page, tmp_path, monkeypatch, slow=True)


def test_shown_output_must_have_the_printed_words_and_nearly_its_numbers():
    printed = "rmse   0.011 m\npeak 2\npassed"
    assert manual.shows(printed, "rmse 0.01 m\n...\npassed")
    for wrong in ("rmse 0.02 m", "rmse 0.011 cm", "passed\npeak 2"):
        assert not manual.shows(printed, wrong)


def test_the_page_of_commands_has_every_command_and_option():
    page = (ROOT / "docs" / "reference" / "commands.md").read_text(encoding="utf-8")
    shown = [command for command in commands.commands.values() if not command.hidden]
    flags = {flag for c in shown for p in c.params for flag in p.opts if flag.startswith("--")}
    assert set(re.findall(r"`robot-dynamics (\w+)", page)) == {command.name for command in shown}
    assert set(re.findall(r"^\| `(--[\w-]+)", page, re.MULTILINE)) == flags


def anchors(page):
    text = re.sub("```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall("^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for file, anchor in links:
            target = page.parent / (file or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
