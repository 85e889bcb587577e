// Short cuts. All else is links, buttons and fields, which Tab reaches.

function moveRow(by) {
  const rows = [...document.querySelectorAll("table.runs tbody tr:has(a)")];
  const row = rows[rows.indexOf(document.activeElement.closest("tr")) + by];
  row?.querySelector("a").focus();
}

const KEYS = {
  "/": () => document.querySelector("main [type=search]")?.focus(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[data-choose]")?.click(),
  c: () => document.querySelector("#to-compare").click(),
};

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (KEYS[event.key] && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".menu[open]")) target.querySelector("[name=text]")?.focus();
}, true);
