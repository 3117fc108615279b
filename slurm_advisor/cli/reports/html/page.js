"use strict";
const FILTER_FROM_ROWS = 15;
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

function addFilter(table) {
  const box = document.createElement("input");
  box.type = "search";
  box.placeholder = box.ariaLabel = `Filter by ${table.rows[0].cells[0].textContent.toLowerCase()}`;
  box.addEventListener("input", () => {
    const wanted = box.value.toLowerCase();
    for (const row of table.tBodies[0].rows) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    }
  });
  table.parentNode.before(box);
}

for (const table of document.querySelectorAll("table")) {
  for (const header of table.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(table, header));
    header.append(button);
  }
  const named = ["User", "Account", "Job"].includes(table.rows[0].cells[0].textContent);
  if (named && table.tBodies[0].rows.length >= FILTER_FROM_ROWS) addFilter(table);
}
