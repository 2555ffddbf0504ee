"""Sphinx settings. Build with `sphinx-build -W docs docs/_build/html`."""

import re

project = "sklearn-bpd"
html_theme = "furo"
html_title = project
html_show_copyright = False

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
default_role = "literal"

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False
# Without this, fitted attributes such as labels_ lose their underscore.
strip_signature_backslash = True

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    # A cell that ends in a plot shows the figure, and not the returned object as well.
    "capture_repr": (),
}


def escape_shapes(app, what, name, obj, options, lines):
    """Keep the trailing underscore in a shape such as (n_features_in_,) from making a link."""
    lines[:] = [re.sub(r"(?<=[a-z])_(?=,?\))", r"\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes)
