"""Sphinx's settings for `make docs`, which builds the README and docs/ into a site."""

import re

project = html_title = "robot_dynamics"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md"]
exclude_patterns = [".*", "build"]  # Or it would search all of .venv.
nitpicky = True
myst_heading_anchors = 4  # The same anchors as on GitHub.
smartquotes = False  # It would turn --set into a dash.

html_theme = "furo"
html_additional_pages = {"index": "index.html"}
templates_path = ["templates"]
html_copy_source = html_show_copyright = html_use_index = False

_GROUPS = {
    "Start": r"docs/(?!benchmarks|architecture)\w+",
    "Guides": r"docs/guides/\w+",
    "Reference": r"docs/reference/\w+",
    "The project": r"docs/benchmarks|docs/architecture|CHANGELOG",
}


def _add_navigation(app, name, source):
    """Make the sidebar from the README's index, so that the pages are listed only there."""
    if name == root_doc:
        index = source[0].partition("\n## Documentation")[2]
        for caption, pattern in _GROUPS.items():
            pages = "\n".join(dict.fromkeys(re.findall(rf"\]\(({pattern})\.md\)", index)))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", _add_navigation)
