"use strict";
const FILTER_FROM_ROWS = 15;
const NAMES = ["user", "account", "partition", "job", "task"];
const alphabet = new Intl.Collator(undefined, { numeric: true });

function sortBy(table, header) {
  const body = table.tBodies[0];
  const cells = [...body.rows].map((row) => row.cells[header.cellIndex]);
  const numeric = cells.some((cell) => "key" in cell.dataset);
  const was = header.getAttribute("aria-sort");
  const down = was ? was === "ascending" : numeric;
  const sign = down ? -1 : 1;
  const unknown = (cell) => !("key" in cell.dataset);
  cells.sort(numeric
    ? (a, b) => unknown(a) - unknown(b) || sign * (a.dataset.key - b.dataset.key) || 0
    : (a, b) => sign * alphabet.compare(a.textContent, b.textContent));
  body.replaceChildren();
  for (const cell of cells) body.append(cell.parentNode);
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", down ? "descending" : "ascending");
}

function addFilter(table, noun) {
  const box = document.createElement("input");
  const count = document.createElement("output");
  box.type = "search";
  box.placeholder = box.ariaLabel = `Filter by ${noun}`;
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    const misses = (name) => !words.every((word) => name.toLowerCase().includes(word));
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) row.hidden = misses(row.cells[0].textContent);
    count.value = words.length ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
    if (noun !== "task") return;
    for (const tip of document.querySelectorAll(".gantt title")) {
      tip.parentNode.classList.toggle("dim", misses(tip.textContent.replace(/: [^:]*$/, "")));
    }
  });
  table.parentNode.before(box, count);
}

for (const table of document.querySelectorAll("table")) {
  for (const header of table.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(table, header));
    header.append(button);
  }
  const noun = table.rows[0].cells[0].textContent.toLowerCase();
  if (NAMES.includes(noun) && table.tBodies[0].rows.length >= FILTER_FROM_ROWS) addFilter(table, noun);
}
