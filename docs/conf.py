"""Sphinx settings: ``sphinx-build -W docs docs/_build``."""

import skdebias

project = "skdebias"
release = skdebias.__version__
copyright = "the skdebias developers"

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "myst_parser",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False
# Members that scikit-learn supplies, and documents.
routed = "fit", "partial_fit", "predict", "score", "split"
inherited = ["get_params", "set_params", "get_metadata_routing", "set_output", "fit_transform"]
inherited += [f"set_{method}_request" for method in routed]
inherited += ["user_ids_", "item_ids_", "half_life_"]
autodoc_default_options = {"exclude-members": ",".join(inherited)}

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"plot_|quickstart|closed_loop|learning_to_rank",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = "skdebias"
