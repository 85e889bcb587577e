// Fetches the parts of a view that take longer, each again only when its address has changed.
import { updateCharts } from "./charts.js";
import { morph } from "./morph.js";
import { ask, parse, Refusal } from "./server.js";

const states = new WeakMap();
const clock = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
const thisYear = new Intl.DateTimeFormat(undefined, { ...clock, hourCycle: "h23" });
const otherYears = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function loadParts() {
  document.querySelectorAll("[data-part]:not(details:not([open]) *)").forEach(load);
  updateCharts();
}

/** Writes times in the reader's zone, which through a tunnel may not be the server's. */
export function localise(element) {
  for (const time of element.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const format = date.getFullYear() === new Date().getFullYear() ? thisYear : otherYears;
    time.textContent = format.format(date);
  }
}

async function load(part) {
  const state = states.get(part) ?? {};
  states.set(part, state);
  const url = part.dataset.part;
  if (state.isLoading || state.url === url) return;
  state.isLoading = true;
  try {
    morph(part, parse(await ask(url)).body);
  } catch (error) {
    // The next update tries again. Charts stay meanwhile, and the banner tells of a lost server.
    if (!(error instanceof Refusal) || part.querySelector(".plot")) return;
    const callout = Object.assign(document.createElement("p"), { className: "callout" });
    callout.textContent = error.message;
    return morph(part, { childNodes: [callout] });
  } finally {
    state.isLoading = false;
  }
  state.url = url;
  loadParts();
}

document.addEventListener("toggle", loadParts, true);
