const collator = new Intl.Collator("en", { numeric: true });

// Laying out thousands of rows takes seconds, so those past the first 500 wait for a click.
function foldRows(section) {
  const button = section.querySelector("button.all");
  if (!button) return;
  const rows = section.querySelectorAll("tbody tr:not([hidden])");
  rows.forEach((row, index) => row.classList.toggle("over", index >= 500));
  button.hidden = rows.length <= 500;
}
for (const button of document.querySelectorAll("button.all")) {
  button.addEventListener("click", () => {
    for (const row of button.parentElement.querySelectorAll(".over")) row.className = "";
    button.remove();
  });
}

// A click on a header sorts its table. Empty cells stay last.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const header = button.parentElement;
    const body = header.closest("table").tBodies[0];
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const rows = [...body.rows].map((row) => {
      const cell = row.cells[header.cellIndex];
      return [cell.dataset.value ?? cell.textContent.trim().replace(/^–$/, ""), row];
    });
    rows.sort(([a], [b]) => {
      if (a === "" || b === "") return (a === "") - (b === "");
      return sign * (isNaN(a - b) ? collator.compare(a, b) : a - b);
    });
    body.replaceChildren(); // all at once, which is far quicker than moving rows one by one
    for (const [, row] of rows) body.append(row);
    foldRows(body.closest("section"));
  });
}

// The filter keeps the rows that have every word.
const filter = document.querySelector("input[type=search]");
function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  let matches = 0;
  for (const body of document.querySelectorAll("tbody")) {
    const before = matches;
    for (const row of body.rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
      matches += !row.hidden;
    }
    body.closest("section").hidden = matches === before;
    foldRows(body.closest("section"));
  }
  document.querySelector("output").value = words.length ? `${matches} found` : "";
}
filter?.addEventListener("input", applyFilter);
document.addEventListener("click", (event) => {
  if (filter?.value && event.target.matches("td a")) {
    filter.value = ""; // or the row that the link leads to might be hidden
    applyFilter();
  }
});

// Pointing at a line or at its name in the legend fades the others.
document.addEventListener("pointerover", (event) => {
  for (const faded of document.querySelectorAll(".faded")) faded.classList.remove("faded");
  const chosen = event.target.closest("[data-series]");
  for (const each of chosen?.closest("section").querySelectorAll("[data-series]") ?? []) {
    each.classList.toggle("faded", each.dataset.series !== chosen.dataset.series);
  }
});
