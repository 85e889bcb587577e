// What forms and buttons do: change the address, act on a run, copy a command, switch the theme.
import { go, refresh } from "./navigation.js";
import { ask } from "./server.js";

const toast = document.querySelector("#toast");
const timers = {};

function say(text, isProblem = false) {
  toast.textContent = text;
  toast.className = isProblem ? "shown problem" : "shown";
  clearTimeout(timers.toast);
  timers.toast = setTimeout(() => (toast.className = ""), isProblem ? 10_000 : 3000);
}

/** Puts a form's fields into the address. An empty one, or a zero, is the default. */
function applyForm(form) {
  const address = new URL(location);
  for (const name of ["skip", ...[...form.elements].map((field) => field.name)]) {
    address.searchParams.delete(name);
  }
  for (const [name, value] of new FormData(form)) {
    if (value && !(name === "smooth" && value === "0")) address.searchParams.append(name, value);
  }
  if (form.isConnected) go(address, !form.matches(".filter"));
}

async function act(form) {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  try {
    say(await ask(form.dataset.action, { method: "POST", body: form.elements.text?.value }));
  } catch (error) {
    return say(error.message, true);
  }
  const menu = form.closest("details");
  menu?.removeAttribute("open");
  menu?.querySelector("summary").focus();
  await refresh();
  form.reset();
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  (event.target.dataset.action ? act : applyForm)(event.target);
});

document.addEventListener("input", ({ target }) => {
  // A filter waits for Enter, since half of one can't be read.
  if (!target.form?.matches("[data-address]") || (target.name === "where" && target.value)) return;
  clearTimeout(timers.form);
  timers.form = setTimeout(applyForm, "asTyped" in target.dataset ? 120 : 0, target.form);
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  if (target.dataset.copy) {
    navigator.clipboard.writeText(target.dataset.copy).then(() => say("Copied."));
  } else if (target.dataset.set) {
    const address = new URL(location);
    address.searchParams.set(target.dataset.set, "1");
    go(address, true);
  } else if (target.id === "theme") {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = system === "dark" ? "light" : "dark";
    localStorage.theme = localStorage.theme === other ? "" : other;
    applyTheme();
  }
});

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}
applyTheme();
