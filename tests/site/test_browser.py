"""Every built page, rendered in an offline browser."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import lxml.html
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import hiermeans as hm
from tools import ROOT, contents
from tools.build import build_book
from tools.execution import INPUT_PATTERNS

PAGES = contents.list_pages(ROOT)
CHAPTERS = [
    f"chapters/{path.stem}"
    for path in contents.get_chapter_numbers(ROOT)
    if path.stem != "template"
]
SOURCE_PATTERNS = [
    *(f"{name}/**/*.*" for name in ("chapters", "problems", "docs", "_static", "tools")),
    *("*.md", "*.yml", "pyproject.toml", "requirements.txt", *INPUT_PATTERNS),
]
LAPTOP_VIEWPORT = {"width": 1280, "height": 900}
PHONE_VIEWPORT = {"width": 390, "height": 844}
RAW_MARKUP = re.compile(
    r"\{[a-z:-]+\}`|```|:::|\$\$|\\[a-zA-Z(\[]|\]\(|\)=$|\*\*.+\*\*|:(class|label):"
)
GET_PROSE_SCRIPT = """article => {
    const copy = article.cloneNode(true);
    copy.querySelectorAll("pre, code, style, script, mjx-container, .sig").forEach(e => e.remove());
    return copy.textContent;
}"""
# Axe's run time is dominated by thousands of identically styled tokens in code, maths and tables.
# This marks one element per style and background, and replaces the other tokens with text nodes.
SAMPLE_STYLES_SCRIPT = """all => {
    const seen = new Set();
    for (const element of all) {
        const hasText = [...element.childNodes].some(node => node.data?.trim());
        if (!hasText || !element.checkVisibility()) continue;
        let style = element.tagName + element.className + getComputedStyle(element).color;
        for (let box = element; box; box = box.parentElement)
            style += getComputedStyle(box).backgroundColor.replace("rgba(0, 0, 0, 0)", "");
        element.toggleAttribute("data-sample", !seen.has(style));
        seen.add(style);
    }
    const tokens = document.querySelectorAll("mjx-container > *, pre span:not([data-sample])");
    tokens.forEach(token => token.replaceWith(token.textContent));
}"""
# Each run of axe indexes the whole page, so the light theme's contrast shares the first run.
CONFIGURE_AXE_SCRIPT = """() => axe.configure({
    rules: [{id: "color-contrast", selector: "[data-sample], [data-sample] *"}],
})"""
RUN_AXE_SCRIPT = """async ([selector, options]) => {
    const results = await axe.run(selector, {...options, resultTypes: ["violations"]});
    return results.violations;
}"""
MEASURE_LAYOUT_SCRIPT = """() => {
    const boxes = [document.documentElement, document.querySelector(".bd-article-container")];
    const images = [...document.querySelectorAll(".cell_output img[style*='width']")];
    return {
        overflow_widths: boxes.map(box => box.scrollWidth - box.clientWidth),
        image_scales: images
            .filter(image => image.checkVisibility())
            .map(image => [image.alt, image.width / parseFloat(image.style.width)]),
    };
}"""
GET_SLIDER_STATE_SCRIPT = """slider => ({
    value: slider.querySelector("b").innerText,
    aria_value: slider.querySelector("input").getAttribute("aria-valuetext"),
    frames: [...slider.querySelectorAll("img")]
        .filter(image => image.checkVisibility())
        .map(image => [image.src, image.alt]),
})"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The whole book: that of `make book` if no source has changed since, or else a new build."""
    solutions = ROOT / "_build/solutions"  # written last, and only by a build with solutions
    if solutions.exists():
        sources = (path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern))
        edits = [
            path.stat().st_mtime for path in sources if path.is_file() and path.suffix != ".pyc"
        ]
        if max(edits) < solutions.stat().st_mtime:
            return ROOT / "_build/html"
    return build_book(ROOT, tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def open_page(browser, site):
    """Open a local page. `page.errors` lists script errors and failed or external requests.

    All pages load in one tab, since Chromium takes seconds to open a window.
    """
    page = browser.new_page(viewport=LAPTOP_VIEWPORT, offline=True)

    def record_request(request):
        if not request.url.startswith((site.as_uri(), "data:", "blob:")):
            page.errors.append(f"external request: {request.url}")

    page.on("request", record_request)
    page.on("requestfailed", lambda request: page.errors.append(f"failed: {request.url}"))
    page.on("pageerror", lambda error: page.errors.append(f"script error: {error}"))

    def open_page(name, query=""):
        page.goto("about:blank")
        page.errors = []
        page.emulate_media(color_scheme="light")
        page.goto((site / f"{name}.html").as_uri() + query)
        page.add_style_tag(content="* { transition: none !important; }")
        page.evaluate("window.MathJax?.startup?.promise")
        page.evaluate("document.fonts.ready")
        return page

    return open_page


@pytest.fixture(scope="module", params=[*PAGES, "search"])
def page(request, open_page):
    """Each page in turn, with every collapsed element expanded."""
    page = open_page(request.param)
    titles = page.locator(".toggle-hidden > .admonition-title")
    titles.evaluate_all("titles => titles.forEach(title => title.click())")
    page.locator("main details").evaluate_all("all => all.forEach(e => e.open = true)")
    return page


@pytest.fixture(scope="module")
def phone_layout(page):
    """The page's measurements on a phone, taken once because each resize lays it out again."""
    page.set_viewport_size(PHONE_VIEWPORT)
    layout = page.evaluate(MEASURE_LAYOUT_SCRIPT)
    page.set_viewport_size(LAPTOP_VIEWPORT)
    return layout


@cache
def get_element_ids(path):
    return set(lxml.html.parse(path).xpath("//@id"))


def test_no_script_error_or_external_request(page):
    assert page.errors == []


def test_internal_links_resolve(page, site):
    for link in set(page.locator("a[href]").evaluate_all("links => links.map(a => a.href)")):
        url = urlsplit(link)
        if url.scheme == "file":
            target = Path(url2pathname(url.path))
            assert target.is_file() and target.is_relative_to(site), link
            assert not url.fragment or unquote(url.fragment) in get_element_ids(target), link


def test_images_load_and_have_alt_text(page):
    images = page.locator("main img").evaluate_all("all => all.map(i => [i.alt, i.naturalWidth])")
    for alt, width in images:
        assert width > 0, alt
        # Sphinx falls back on the file's path, which axe accepts.
        assert len(alt.split()) >= 4, alt


def test_maths_is_typeset(page):
    assert page.locator("main .math:not(:has(mjx-container))").all_inner_texts() == []
    # MathJax shows an unknown command in red and does not call it an error.
    assert page.locator("mjx-merror, mjx-mtext[style*='red']").count() == 0


def test_no_raw_markup(page):
    lines = page.locator("main").evaluate(GET_PROSE_SCRIPT).splitlines()
    assert [line for line in lines if RAW_MARKUP.search(line)] == []


def test_no_horizontal_overflow_on_a_phone(phone_layout):
    assert phone_layout["overflow_widths"] == [0, 0]


def test_no_figure_is_scaled_below_a_third_on_a_phone(phone_layout):
    assert [alt for alt, scale in phone_layout["image_scales"] if scale < 1 / 3] == []


def test_no_code_block_overflows_on_a_laptop(page):
    script = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"
    assert page.locator("main pre").evaluate_all(script) == []


def test_sliders_move_by_keyboard(page):
    for slider in page.locator(".hm-slider").all():
        slider.get_by_role("slider").focus()
        values = []
        image_sources = set()
        for key in ["Home"] + ["ArrowRight"] * (slider.locator("img").count() - 1):
            page.keyboard.press(key)
            state = slider.evaluate(GET_SLIDER_STATE_SCRIPT)
            ((source, alt),) = state["frames"]
            assert state["value"] == state["aria_value"]
            assert alt.endswith(f"= {state['value']}.")
            values.append(state["value"])
            image_sources.add(source)
        assert len(set(values)) == len(values)
        assert len(image_sources) > len(values) / 2
        expect(slider.get_by_text("trust the notebook")).to_be_hidden()
    assert page.errors == []


def test_no_serious_accessibility_violation(page):
    """This removes elements from the shared page, so it must be the last test to use it."""
    page.locator("main *").evaluate_all(SAMPLE_STYLES_SCRIPT)
    page.evaluate(Axe().axe_script)
    page.evaluate(CONFIGURE_AXE_SCRIPT)
    runs = {
        "light": ["main", {}],
        "dark": ["[data-sample]", {"runOnly": ["color-contrast", "link-in-text-block"]}],
    }
    violations = []
    for theme, arguments in runs.items():
        page.emulate_media(color_scheme=theme)
        expect(page.locator("html")).to_have_attribute("data-theme", theme)
        violations += page.evaluate(RUN_AXE_SCRIPT, arguments)
    serious = [item for item in violations if item["impact"] in ("serious", "critical")]
    assert [(item["id"], node["html"]) for item in serious for node in item["nodes"]] == []


def test_the_site_has_sliders(site):
    texts = [(site / f"{name}.html").read_text(encoding="utf-8") for name in PAGES]
    assert sum(text.count('class="hm-slider"') for text in texts) >= 3


def test_exercise_numbers_match_the_handouts(site):
    for name in CHAPTERS:
        page = lxml.html.parse(site / f"{name}.html").getroot()
        site_numbers = [
            number.text_content().strip()
            for exercise in page.find_class("exercise")
            for number in exercise.find_class("caption-number")
        ]
        handout = (site / "handouts" / f"{Path(name).name}.ipynb").read_text(encoding="utf-8")
        assert site_numbers == re.findall(r"### (Exercise [\d.]+)", handout)


@pytest.mark.parametrize(
    ("query", "chapter"),
    [
        ("Table 5.3", "eight_schools"),
        ("figure 5.5", "eight_schools"),
        ("Table 5.4", "beta_blockers"),
        ("Figure 6.12", "checking"),
        ("Table 7.1", "comparison"),
    ],
)
def test_search_for_a_bda3_table_or_figure_ranks_its_chapter_first(open_page, query, chapter):
    page = open_page("search", f"?q={query}")
    first_result = page.locator("#search-results a").first
    expect(first_result).to_have_attribute("href", re.compile(rf"chapters/{chapter}\.html#."))


def test_search_finds_a_term(open_page):
    page = open_page("chapters/index")
    page.locator(".search-button__button:visible").click()  # fails if there are two
    page.keyboard.type("coaching")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(r"search\.html"))
    expect(page.locator("#search-results a[href*='eight_schools']").first).to_be_visible()


def test_the_api_reference_covers_every_public_function_and_class(site):
    documented = get_element_ids(site / "docs/api.html")
    for module in (hm, hm.book, hm.datasets, hm.effects, hm.plots, hm.priors, hm.report):
        public = [name for name in module.__all__ if callable(getattr(module, name))]
        assert {f"{module.__name__}.{name}" for name in public} <= documented
