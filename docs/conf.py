"""Settings for Sphinx. Its source folder is the checkout, so links work as they do in the repository."""

import re
import shutil
from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx.util.logging import getLogger

project = "risfleet"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build", "runs"]
myst_heading_anchors = 3
smartquotes = False

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False


def _add_navigation(app, name, source):
    """Each row of the README's table of pages becomes a part of the sidebar."""
    if name == root_doc:
        for caption, cell in re.findall(
            r"^\| (\w[^|]*) \| (\[.*) \|$", source[0].partition("## Manual")[2], re.M
        ):
            pages = "\n".join(re.findall(r"\]\((\S+)\.md\)", cell))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"


def _require_docstring(app, kind, name, value, options, lines):
    if not any(lines):
        getLogger(__name__).warning("%s is in the API reference, and needs a docstring", name)


def _add_front_page(app, error):
    if not error:
        shutil.copyfile(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", _add_navigation)
    app.connect("autodoc-process-docstring", _require_docstring)
    app.connect("build-finished", _add_front_page)
