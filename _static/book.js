// What the theme leaves undone: downloads from disk, wide tables and figures, search snippets
// and the phone's drawers.

// The width of the text on A4 paper with a browser's usual margins, in CSS pixels.
const PAPER_WIDTH = 610;
// Row labels that took more of the window than this would leave no room for the numbers.
const MAX_LABEL_FRACTION = 0.6;
// Text in a figure wider than this, in CSS pixels, is illegible when scaled to a phone's width.
const MAX_FIGURE_WIDTH = 900;
// The elements of a page that a search snippet omits.
const NON_PROSE_SELECTOR =
  "pre, div.math, details.hide, .text_html, .handout-link, .caption-number, .onlyprint, .bd-header-article";

// Called by the scripts that tools/downloads.py writes.
function saveText(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
}

function configureDownload(link) {
  link.download = "";
  link.removeAttribute("target");
  if (location.protocol !== "file:") return;
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const script = document.createElement("script");
    script.src = `${link.href}.js`;
    document.head.append(script);
  });
}

// Mark the box around a table if it scrolls, and pin the cells that label the rows.
function fitTable(table, box) {
  box.classList.remove("wide-table");
  const wide = box.scrollWidth > box.clientWidth + 1;
  const start = table.getBoundingClientRect().left;
  table.style.setProperty("--print-zoom", Math.min(1, PAPER_WIDTH / table.offsetWidth));
  if (!wide) return;
  const row = table.tBodies[0].rows[0];
  const lastLabel = row.querySelector("th:last-of-type") ?? row.cells[0];
  const edge = Math.min(
    lastLabel.getBoundingClientRect().right + 1,
    start + MAX_LABEL_FRACTION * box.clientWidth,
  );
  const cellBounds = [...table.querySelectorAll("th, td")].map((cell) => [
    cell,
    cell.getBoundingClientRect(),
  ]);
  for (const [cell, { left, right }] of cellBounds) {
    cell.classList.toggle("row-label", right <= edge);
    if (right <= edge) cell.style.setProperty("--left", `${left - start}px`);
  }
  box.classList.add("wide-table");
  box.tabIndex = 0;
}

// Put a wide figure in a box that book.css scrolls on a phone.
function wrapWideFigure(image) {
  const box = document.createElement("div");
  box.className = "wide-figure";
  box.tabIndex = 0;
  box.style.setProperty("--figure-width", image.style.width);
  const content = image.closest("a") ?? image;
  content.replaceWith(box);
  box.append(content);
}

function parseHtml(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

// Return inline TeX as plain text, or an ellipsis if it needs typesetting.
function convertTexToText(tex) {
  // Greek letters and common relations have the same names in TeX and in HTML entities.
  const source = tex.slice(2, -2).replaceAll("\\,", "").replaceAll("<", "&lt;");
  const html = source.replace(/\\([a-zA-Z]+)/g, "&$1;");
  const text = parseHtml(html).body.textContent.replace(/\^2/g, "²").replace(/_j/g, "ⱼ");
  return /[\\{^_&]/.test(text) ? "…" : text;
}

// Sphinx cuts a snippet from the text of a page's HTML, which includes code and raw TeX.
function restrictSnippetsToProse(search) {
  const htmlToText = search.htmlToText;
  search.htmlToText = (html, anchor) => {
    const page = parseHtml(html);
    page.querySelectorAll(NON_PROSE_SELECTOR).forEach((element) => element.remove());
    for (const formula of page.querySelectorAll("span.math")) {
      formula.textContent = convertTexToText(formula.textContent);
    }
    // The anchor of a glossary entry is its term, so the snippet needs the definition there too.
    for (const term of page.querySelectorAll(".glossary > dt")) {
      term.append(": ", ...term.nextElementSibling.childNodes);
    }
    return htmlToText(page.body.innerHTML, anchor).replace(/\s+/g, " ");
  };
}

document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search !== "undefined") restrictSnippetsToProse(Search);

  const textFiles = "a[download][href$='.ipynb'], a[href*='_sources/'], a[href*='_downloads/']";
  document.querySelectorAll(textFiles).forEach(configureDownload);

  for (const table of document.querySelectorAll(".bd-article table:has(td)")) {
    const box = table.closest(".text_html, .pst-scrollable-table-container");
    if (!box) continue;
    // Waiting for the next frame lets fitTable change the size that is being observed.
    const observer = new ResizeObserver(() => requestAnimationFrame(() => fitTable(table, box)));
    observer.observe(box);
    observer.observe(table);
  }

  for (const image of document.querySelectorAll(".cell_output img")) {
    if (parseFloat(image.style.width) > MAX_FIGURE_WIDTH) wrapWideFigure(image);
  }

  // The icons' titles are the button's text, so its accessible name must include them.
  for (const button of document.querySelectorAll(".theme-switch-button")) {
    button.ariaLabel = "Color mode: Light, Dark, System Settings";
  }

  // MyST-NB's label would hide the visible "Show the code" from screen readers and voice control.
  for (const summary of document.querySelectorAll("details.hide > summary")) {
    summary.removeAttribute("aria-label");
  }

  for (const drawer of document.querySelectorAll("dialog[id$='sidebar-modal']")) {
    drawer.addEventListener("click", (event) => event.target.closest("a") && drawer.close(), true);
  }
});
