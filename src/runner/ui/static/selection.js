// The runs that are ticked for comparing. They stay through paging, filtering and a reload.

const chosen = new Set(JSON.parse(sessionStorage.chosen ?? "[]"));
const bar = document.querySelector("#chosen");
const boxes = () => [...document.querySelectorAll("[data-choose]")];

export function markChosen() {
  sessionStorage.chosen = JSON.stringify([...chosen]);
  for (const box of boxes()) box.checked = chosen.has(box.dataset.choose);
  const all = document.querySelector("[data-choose-all]");
  if (all) all.checked = boxes().every((box) => box.checked);
  const address = `/compare?${new URLSearchParams([...chosen].map((name) => ["run", name]))}`;
  for (const link of [bar.querySelector("a"), document.querySelector("#to-compare")]) {
    link.setAttribute("href", address.replaceAll("%2F", "/"));
  }
  bar.querySelector("span").textContent = `${chosen.size} chosen`;
  bar.hidden = !chosen.size || location.pathname !== "/";
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-choose], [data-choose-all]")) return;
  for (const box of target.dataset.choose ? [target] : boxes()) {
    chosen[target.checked ? "add" : "delete"](box.dataset.choose);
  }
  markChosen();
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-chooses], #chosen button")) return;
  chosen.clear();
  for (const name of JSON.parse(target.dataset.chooses ?? "[]")) chosen.add(name);
  markChosen();
});
