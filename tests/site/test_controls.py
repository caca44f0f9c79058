"""Click, touch, scroll and print behaviour, on the sample book."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import nbformat
import pytest
from playwright.sync_api import expect

from tools import wheel
from tools.build import build_book
from tools.handouts import ARCHIVE_NAME

LAPTOP_VIEWPORT = {"width": 1280, "height": 900}
PHONE_VIEWPORT = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def site(sample_book, tmp_path_factory):
    return build_book(sample_book, tmp_path_factory.mktemp("controls"))


@pytest.fixture(scope="module", params=["from disk", "served"])
def base_url(request, site):
    if request.param == "from disk":
        yield site.as_uri()
        return
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, since Chromium takes seconds to open a window."""
    with browser.new_page(has_touch=True) as tab:
        yield tab


@pytest.fixture
def page(tab, site):
    """The sample chapter, newly loaded on a laptop's screen."""
    tab.set_viewport_size(LAPTOP_VIEWPORT)
    tab.emulate_media(media="screen")
    tab.goto((site / "chapters/sample.html").as_uri())
    yield tab
    tab.evaluate("localStorage.clear(); sessionStorage.clear()")


def test_each_download_saves_its_file(page, site, base_url):
    def assert_download(link, site_path):
        with page.expect_download() as download_info:
            link.click()
        assert download_info.value.suggested_filename == (site / site_path).name
        assert download_info.value.path().read_text("latin-1") == (site / site_path).read_text(
            "latin-1"
        )

    page.goto(f"{base_url}/chapters/sample.html")
    assert_download(page.get_by_role("link", name="the student notebook"), "handouts/sample.ipynb")
    assert_download(
        page.get_by_role("link", name="with solutions"), "_sources/chapters/sample.ipynb"
    )
    assert_download(page.get_by_role("link", name="the package"), f"handouts/{wheel.WHEEL_NAME}")
    page.get_by_label("Download this page").click()
    assert_download(page.locator(".btn-download-source-button"), "_sources/chapters/sample.ipynb")
    page.goto(f"{base_url}/chapters/index.html")
    assert_download(page.get_by_role("link", name="One zip file"), f"handouts/{ARCHIVE_NAME}")
    assert_download(page.locator("main ol a"), "handouts/sample.ipynb")
    (csv_path,) = site.glob("_downloads/*/bcg.csv")
    assert_download(page.get_by_role("link", name="bcg.csv"), csv_path)
    assert page.locator(".btn-download-source-button").count() == 0
    page.goto(f"{base_url}/problems/homework.html")
    assert_download(page.get_by_role("link", name="student notebook"), "handouts/homework.ipynb")
    assert page.locator(".btn-download-source-button").count() == 0


@pytest.mark.parametrize("base_url", ["served"], indirect=True)
def test_a_search_snippet_has_no_code_or_tex(page, base_url):
    page.goto(f"{base_url}/search.html?q=quokka")
    snippet = page.locator("#search-results .context")
    expect(snippet).to_contain_text("home. Sums then A quokka has τ² < σⱼ and ….")
    expect(snippet).not_to_contain_text(".ipynb")


@pytest.mark.parametrize("base_url", ["served"], indirect=True)
def test_the_search_snippet_of_a_glossary_term_has_its_definition(page, base_url):
    page.goto(f"{base_url}/search.html?q=wombat")
    snippet = page.locator("#search-results a[href$='#term-Wombat'] ~ .context")
    expect(snippet).to_have_text("Wombat: A burrowing marsupial.")


def test_printed_text_wraps_on_a_phone(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    output = page.locator(".stream pre").first
    output.evaluate("pre => pre.append('word '.repeat(50))")
    assert output.evaluate("pre => pre.scrollWidth - pre.clientWidth") == 0


def test_the_notebook_with_solutions_has_numbers_in_its_prose(site):
    notebook = nbformat.read(site / "_sources/chapters/sample.ipynb", as_version=4)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert "it is 42.0" in text
    assert "aardvark" in text
    assert wheel.format_launch_command("sample.ipynb") in text


def test_solutions_are_collapsed_until_expanded(page):
    body = page.locator(".solution > section")
    expect(body).to_be_hidden()
    page.locator(".solution > .admonition-title button").press("Enter")
    expect(body).to_be_visible()
    page.locator(".solution > .admonition-title").click()
    expect(body).to_be_hidden()


def test_a_slider_shows_its_readout(page):
    expect(page.locator(".hm-slider-readout")).to_have_text("2 m")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator(".hm-slider-readout")).to_have_text("3 m")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_wide_table_shows_a_scroll_hint_and_keeps_its_row_labels_in_view(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    table = page.locator(".wide-table")
    assert "more columns" in table.evaluate("box => getComputedStyle(box, '::before').content")
    table.evaluate("box => { box.scrollIntoView({block: 'center'}); box.scrollLeft = 9999; }")
    for label in table.locator("tbody th").all():
        expect(label).to_be_in_viewport(ratio=0.95)
    expect(table.locator("td").first).not_to_be_in_viewport()
    expect(table.locator("td").last).to_be_in_viewport()


def test_88_columns_of_code_fit_on_one_line_in_a_solution(page):
    page.set_viewport_size({"width": 1280, "height": 900})
    page.locator(".solution .admonition-title").click()
    code = page.locator(".solution .cell_input pre")
    measure_height = "(pre, text) => { pre.textContent = text; return pre.offsetHeight; }"
    one_line_height = code.evaluate(measure_height, "x")
    assert code.evaluate(measure_height, "x" * 88) == one_line_height > 0


def test_headings_get_smaller_with_depth_on_a_phone(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.locator("article h2").first.evaluate("h2 => h2.after(document.createElement('h3'))")
    script = "heading => parseFloat(getComputedStyle(heading).fontSize)"
    h1, h2, h3 = (page.locator(f"article h{level}").first.evaluate(script) for level in (1, 2, 3))
    assert h1 > h2 > h3


def test_print_layout_does_not_clip_a_long_line_or_a_wide_table(page):
    expect(page.locator(".wide-table")).to_be_visible()
    page.locator("main pre").first.evaluate("pre => pre.append('x'.repeat(300))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, less margins of 1 cm
    script = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"
    assert page.locator("main pre, main .text_html").evaluate_all(script) == []


def test_the_copy_button_copies_only_code(page, site):
    assert page.locator(".cell_input .copybtn").count() == 4
    assert page.locator(".cell_output .copybtn").count() == 0
    page.goto((site / "chapters/index.html").as_uri())
    page.evaluate("addEventListener('copy', () => window.copied = document.activeElement.value)")
    page.locator(".copybtn").dispatch_event("click")
    assert page.evaluate("copied").strip() == "for x in [1]:\n    print(x + 1)"


def test_mobile_drawers_close_on_a_tap(page, site):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto((site / "chapters/index.html").as_uri())
    drawer = page.locator("dialog[open]")
    page.locator(".primary-toggle:visible").tap()
    expect(drawer.get_by_text("A sample")).to_be_in_viewport()
    page.touchscreen.tap(380, 400)
    expect(drawer).to_have_count(0)

    page.locator(".secondary-toggle:visible").tap()
    drawer.get_by_text("Notebooks").tap()
    expect(drawer).to_have_count(0)
    expect(page.locator("main h2", has_text="Notebooks").first).to_be_in_viewport()
