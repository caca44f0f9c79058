"""The API reference, built alone with the book's settings for docstrings."""

import shutil

import pytest
import yaml
from bs4 import BeautifulSoup
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from tools import ROOT, type_links


@pytest.fixture(scope="module")
def api_page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("api")
    shutil.copy(ROOT / "docs/api.md", directory / "index.md")
    config = yaml.safe_load((ROOT / "_config.yml").read_text("utf-8"))["sphinx"]["config"]
    settings = {name: config[name] for name in config if name.startswith(("autodoc", "napoleon"))}
    settings["extensions"] = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
    with docutils_namespace():
        app = Sphinx(directory, None, directory / "html", directory / "doctrees", "html", settings)
        app.connect("missing-reference", type_links.resolve_type)
        app.build()
    return BeautifulSoup((directory / "html/index.html").read_text("utf-8"), "html.parser")


def test_own_and_external_types_are_linked(api_page):
    links = {link.text: link["href"] for link in api_page.select(".field-list a")}
    assert links["Posterior"] == "#hiermeans.Posterior"
    assert links["pandas.DataFrame"].endswith("/reference/api/pandas.DataFrame.html")
    types = api_page.select(".field-list code.py-class")
    unlinked = {code.text for code in types if not code.find_parent("a")}
    assert not {name for name in unlinked if name.startswith(("numpy.", "pandas.", "pathlib."))}


def test_every_attribute_has_its_name_before_its_type(api_page):
    # Read as a field, "mean, sd : float" gave the name "sd" and the type "mean,".
    assert not [item.text for item in api_page.select(".field-list li") if ",) –" in item.text]
    assert "table_5_2 (pandas.DataFrame) –" in api_page.text


def test_no_summary_line_is_parsed_as_a_type(api_page):
    # Napoleon parses the text before a colon in a property's summary line as its type.
    assert "Type:" not in [field.text for field in api_page.select(".field-list > dt")]
