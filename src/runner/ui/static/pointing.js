// What pointing shows: the values under the cursor, and one run's lines with the others faded.

const MOST_ROWS = 12;
const tooltip = document.querySelector("#tooltip");
const figure = (value) => String(Number(value.toPrecision(5)));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function showTooltip({ points, event, yvals }, { lines, axis }) {
  const distance = (point) => Math.abs(point.y - (yvals?.[0] ?? 0));
  const nearest = points.toSorted((a, b) => distance(a) - distance(b)).slice(0, MOST_ROWS);
  const rows = nearest.toSorted((a, b) => b.y - a.y).map((point) => {
    const line = lines[point.data.meta];
    const swatch = element("i", "swatch");
    swatch.style.color = line.colour;
    const range = line.low && [line.low, line.high].map((ys) => figure(ys[point.pointIndex]));
    const value = element("b", "", figure(point.y), range ? ` (${range.join("–")})` : "");
    return element("div", "", swatch, value, element("span", "", line.label));
  });
  const place = nearest[0].x.toLocaleString("en", { maximumFractionDigits: 2 });
  const more = points.length > MOST_ROWS ? `; the ${MOST_ROWS} nearest of ${points.length}` : "";
  const heading = axis === "step" ? `step ${place}` : `${place} s`;
  tooltip.replaceChildren(element("div", "quiet", heading, more), ...rows);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = event.clientX + width + 32 < innerWidth ? 16 : -16 - width;
  tooltip.style.left = `${Math.max(event.clientX + left, 4)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - height - 4)}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/** Gives each drawn trace the key of its row in the table. */
export function markTraces(plot, traces, lines) {
  for (const { uid, meta } of traces) {
    plot.querySelector(`.trace${uid}`)?.setAttribute("data-key", lines[meta].key);
  }
}

// A rule, and not a class, so that it holds for what an update draws meanwhile.
const fading = new CSSStyleSheet();
document.adoptedStyleSheets.push(fading);
for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const key = target.closest?.("[data-key]")?.dataset.key;
    const others = `main svg [data-key]:not([data-key="${CSS.escape(key)}"])`;
    fading.replaceSync(key ? `${others} { opacity: 0.08 !important }` : "");
  });
}
