// Keeps each chart that is in sight drawn with its newest lines, for the range that it shows.
import { figureOf } from "./figure.js";
import { hideTooltip, markTraces, showTooltip } from "./pointing.js";
import { ask, Refusal } from "./server.js";

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
const charts = new Map();
const page = { plotly: null, turn: Promise.resolve(), isDragging: false };

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) charts.get(target)?.see(isIntersecting);
}, { rootMargin: "300px" });
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) charts.get(target)?.draw();
});

export function loadPlotly() {
  return page.plotly ??= new Promise((resolve) => {
    const script = document.createElement("script");
    script.src = "/static/plotly.min.js";
    script.onload = () => resolve(globalThis.Plotly);
    script.onerror = () => resolve(page.plotly = null); // so that the next update tries again
    document.head.append(script);
  });
}

export function updateCharts() {
  const gone = [...charts.keys()].filter((plot) => !plot.isConnected);
  const moved = new Map(gone.map((plot) => [subjectOf(plot), plot]));
  for (const plot of document.querySelectorAll("[data-lines]")) {
    // New curves can put a chart under another heading, and its zoom goes with it.
    const old = moved.size && !charts.has(plot) && moved.get(subjectOf(plot));
    if (old) {
      old.dataset.lines = plot.dataset.lines;
      plot.replaceWith(old);
    }
    (charts.get(old || plot) ?? new Chart(plot)).update();
  }
  for (const plot of gone) if (!plot.isConnected) charts.get(plot).close();
}

function subjectOf(plot) {
  const options = new URL(plot.dataset.lines, location).searchParams;
  return `${options.has("usage")} ${options.get("name")}`;
}

class Chart {
  /** The ranges that the user has zoomed to, as Plotly has them: a log axis in powers of ten. */
  zoom = {};

  constructor(plot) {
    this.plot = plot;
    charts.set(plot, this);
    sight.observe(plot);
    sizes.observe(plot);
  }

  close() {
    charts.delete(this.plot);
    sight.unobserve(this.plot);
    sizes.unobserve(this.plot);
    globalThis.Plotly?.purge(this.plot);
    hideTooltip();
  }

  see(isInSight) {
    this.isInSight = isInSight;
    this.update();
  }

  async update() {
    const options = new URL(this.plot.dataset.lines, location).searchParams;
    if (options.get("x") !== this.options?.get("x")) this.zoom = {};
    if (options.get("log") !== this.options?.get("log")) delete this.zoom.y;
    this.options = options;
    const range = this.zoom.x && new URLSearchParams({ from: this.zoom.x[0], to: this.zoom.x[1] });
    const url = this.plot.dataset.lines + (range ? `&${range}` : "");
    if (!this.isInSight || this.isLoading || url === this.url) return;
    this.isLoading = true;
    const [answer, plotly] = await Promise.all([ask(url).catch((error) => error), loadPlotly()]);
    this.isLoading = false;
    if (answer instanceof Refusal) this.plot.dataset.note = answer.message;
    if (!plotly || answer instanceof Error) return; // The next update tries again.
    this.url = url;
    // One chart a frame, so that the first shows at once and the page stays quick to the touch.
    const turn = page.turn;
    page.turn = turn.then(() =>
      new Promise((done) => requestAnimationFrame(() => setTimeout(done)))
    );
    await turn;
    this.data = JSON.parse(answer);
    await this.draw();
    this.update();
  }

  async draw() {
    // Drawing would end a drag halfway.
    this.isOwed = page.isDragging;
    if (!this.data || this.isOwed || !this.plot.clientWidth) return;
    const { traces, layout } = figureOf(this.data, this.zoom, this.options.has("log"), this.plot);
    const [isNew, { lines }] = [!this.plot.on, this.data];
    const drawn = globalThis.Plotly.react(this.plot, traces, layout, CONFIG);
    if (isNew) {
      this.plot.on("plotly_relayout", (change) => this.takeZoom(change));
      this.plot.on("plotly_hover", (hover) => showTooltip(hover, this.data));
      this.plot.on("plotly_unhover", hideTooltip);
    }
    await drawn;
    this.plot.dataset.note = this.data.note;
    this.plot.classList.toggle("zoomed", Boolean(this.zoom.x || this.zoom.y));
    markTraces(this.plot, traces, lines);
  }

  takeZoom(change) {
    for (const axis of ["x", "y"]) {
      const isMoved = Object.keys(change).some((key) => key.startsWith(`${axis}axis.range`));
      if (isMoved) this.zoom[axis] = [...this.plot.layout[`${axis}axis`].range];
    }
    this.zoomTo(this.zoom);
  }

  zoomTo(zoom) {
    this.zoom = zoom;
    this.draw();
    this.update();
  }

  press(key) {
    const [low, high] = this.zoom.x ?? this.plot.layout?.xaxis.range ?? [];
    const moves = {
      "+": [1, -1],
      "=": [1, -1],
      "-": [-2, 2],
      ArrowLeft: [-1, -1],
      ArrowRight: [1, 1],
    };
    const [left, right] = (moves[key] ?? []).map((move) => (move * (high - low)) / 4);
    if (key === "0") this.zoomTo({});
    else if (left) this.zoomTo({ x: [low + left, high + right] });
    return key === "0" || Boolean(left);
  }
}

const chartNear = (element) => charts.get(element.closest("section")?.querySelector(".plot"));

document.addEventListener("pointerdown", ({ target, button }) => {
  page.isDragging = button === 0 && Boolean(target.closest(".plot"));
}, true);
for (const ending of ["pointerup", "pointercancel"]) {
  document.addEventListener(ending, () => {
    if (!page.isDragging) return;
    // Plotly has yet to hear of the release.
    setTimeout(() => {
      page.isDragging = false;
      for (const chart of charts.values()) if (chart.isOwed) chart.draw();
    });
  }, true);
}
document.addEventListener("mousedown", ({ target, detail }) => {
  if (detail === 2 && target.closest(".plot")) chartNear(target).zoomTo({});
}, true);
document.addEventListener("click", ({ target }) => {
  if ("unzoom" in target.dataset) chartNear(target).zoomTo({});
  if ("enlarge" in target.dataset) chartNear(target).plot.classList.toggle("large");
});
document.addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (isPlain && charts.get(event.target)?.press(event.key)) event.preventDefault();
});
