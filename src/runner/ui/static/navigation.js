// Shows the view that the address names, and asks for it again while the tab is in sight.
import { morph } from "./morph.js";
import { loadParts, localise } from "./parts.js";
import { markChosen } from "./selection.js";
import { ask, keepToken, parse } from "./server.js";

const POLL_MS = 800;
const PATIENCE_MS = 15_000;
const main = document.querySelector("main");
const banner = document.querySelector("#banner");
const shown = { address: "", turn: 0, timer: 0 };
const followed = new WeakSet();
const here = () => location.pathname + location.search;

export function start() {
  keepToken();
  history.scrollRestoration = "manual";
  addEventListener("popstate", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  document.addEventListener("click", followLink);
  if (document.querySelector("#locked")) return refresh();
  shown.address = here();
  localise(main);
  settle();
  shown.timer = setTimeout(refresh, POLL_MS);
}

/** Goes to an address. With `replace`, the back button skips the one that it leaves. */
export function go(address, replace = false) {
  history.replaceState({ scroll: scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", address);
  return refresh();
}

export async function refresh() {
  clearTimeout(shown.timer);
  const [turn, began, address] = [++shown.turn, performance.now(), here()];
  document.body.classList.toggle("busy", address !== shown.address);
  // A tunnel that has stalled neither answers nor fails.
  shown.timer = setTimeout(() => {
    banner.textContent = "The server hasn't answered for a while, so this may be out of date.";
    banner.hidden = false;
  }, PATIENCE_MS);
  const answer = await ask(address).catch((error) => error);
  if (turn !== shown.turn) return;
  clearTimeout(shown.timer);
  document.body.classList.remove("busy");
  // What was on the page stays when its run or the server goes, under a line that says so.
  const isProblemPage = answer.page &&
    (address !== shown.address || main.querySelector("#problem"));
  banner.hidden = !(answer instanceof Error) || Boolean(isProblemPage);
  if (banner.textContent !== (answer.message ?? "")) banner.textContent = answer.message ?? "";
  if (banner.hidden) {
    show(answer.page ?? parse(answer));
    shown.address = address;
    settle();
  }
  // A view that is costly to make is asked for less often, since trainings need the machine.
  const wait = Math.max(POLL_MS, 4 * (performance.now() - began));
  shown.timer = setTimeout(() => document.hidden || refresh(), Math.min(wait, 10_000));
}

function show(page) {
  const fresh = page.querySelector("main");
  localise(fresh);
  document.title = page.title;
  if (shown.address.split("?")[0] === location.pathname) {
    morph(main, fresh);
  } else {
    main.replaceChildren(...fresh.childNodes);
    main.focus({ preventScroll: true });
    scrollTo(0, history.state?.scroll ?? 0);
  }
  morph(document.querySelector("#top"), page.querySelector("#top"));
}

function settle() {
  for (const log of main.querySelectorAll("[data-follow]")) {
    if (!followed.has(log)) log.scrollTop = log.scrollHeight;
    followed.add(log);
  }
  markChosen();
  loadParts();
}

function followLink(event) {
  const link = event.target.closest("a[href]:not([target], [download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.closest(".pager")) scrollTo(0, 0);
  go(link.getAttribute("href"));
}
