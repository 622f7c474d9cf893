"""How `make docs` builds the site. Nothing here, or on a built page, uses the network."""

import shutil
import sys
from importlib.metadata import version as installed_version
from pathlib import Path

from markdown_it import MarkdownIt

sys.path.insert(0, str(Path(__file__).parent))
from generated import api_pages, command_reference

project = "Coquina"
release = installed_version("coquina")
extensions = ["myst_parser", "sphinx.ext.autodoc"]

myst_heading_anchors = 4
# Smart quotes would turn the two hyphens of a flag into a dash.
smartquotes = False

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints_format = "short"
python_maximum_signature_line_length = 80
toc_object_entries_show_parents = "hide"
add_module_names = False

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def _write_api_pages(app):
    folder = Path(app.srcdir, "reference", "api")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for module, page in api_pages().items():
        (folder / f"{module}.rst").write_text(page, encoding="utf-8")


def _add_commands(app, name, source):
    if name == "reference/commands":
        source[0] += command_reference()


def _read_docstring_as_markdown(app, kind, name, member, options, lines):
    if text := "\n".join(lines).strip():
        html = _MARKDOWN.render(text).replace("<code>", '<code class="literal">')
        lines[:] = [".. raw:: html", "", *(f"   {line}" for line in html.splitlines()), ""]


def setup(app):
    app.connect("builder-inited", _write_api_pages)
    app.connect("source-read", _add_commands)
    app.connect("autodoc-process-docstring", _read_docstring_as_markdown)
