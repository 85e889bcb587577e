// Turns the server's lines into Plotly's figure. It gets no name, since it reads text as markup.

const MOST_DOTS = 25;

export function figureOf({ lines, axis }, zoom, isLog, plot) {
  const range = (own) => own ? { range: [...own], autorange: false } : { autorange: true };
  const ticks = { zeroline: false, exponentformat: "SI", minexponent: 4, automargin: true };
  const spikes = { showspikes: true, spikemode: "across", spikethickness: -2, spikedash: "solid" };
  const layout = {
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 44, r: 12, t: 6, b: 40 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 11 },
    showlegend: false,
    hovermode: "x",
    hoverdistance: 60,
    xaxis: { ...ticks, ...spikes, ...range(zoom.x), type: "linear", showgrid: false, nticks: 7 },
    yaxis: { ...ticks, ...range(zoom.y), type: isLog ? "log" : "linear", nticks: 6 },
  };
  Object.assign(layout.xaxis, { title: { text: axis, standoff: 4 }, spikecolor: "#8290a8" });
  Object.assign(layout.yaxis, { minexponent: 5, exponentformat: "e", minorloglabels: "complete" });
  const xs = lines.flatMap((line) => line.x);
  const isShort = !zoom.x && xs.every((x) => Number.isInteger(x) && Math.abs(x - xs[0]) < 6);
  if (isShort && axis === "step") layout.xaxis.dtick = 1; // There is no step 0.5.
  return { traces: [...lines.flatMap(backdropOf), ...lines.map(traceOf)], layout };
}

function traceOf(line, index) {
  const hasDots = line.x.length <= MOST_DOTS;
  return {
    ...broken(line.x, line.y),
    uid: `line${index}`,
    meta: index,
    mode: hasDots ? "lines+markers" : "lines",
    marker: { size: line.x.length > 1 ? 4 : 7 },
    line: { color: line.colour, width: 1.6 },
    hoverinfo: "none",
  };
}

/** The band of a group of seeds, or the curve before it was smoothed. */
function backdropOf(line, index) {
  const shared = { uid: `behind${index}`, meta: index, mode: "lines", hoverinfo: "skip" };
  if (line.low) {
    const [x, y] = [[...line.x, ...line.x.toReversed()], [...line.high, ...line.low.toReversed()]];
    const fill = { fill: "toself", fillcolor: line.colour, line: { width: 0 } };
    return [{ ...shared, ...fill, x, y, opacity: 0.18 }];
  }
  const pen = { color: line.colour, width: 1 };
  return line.raw ? [{ ...shared, ...broken(...line.raw), line: pen, opacity: 0.2 }] : [];
}

/** Breaks a line where its steps start again. */
function broken(xs, ys) {
  const withGaps = (values) => values.flatMap((each, n) => xs[n] < xs[n - 1] ? [null, each] : each);
  return { x: withGaps(xs), y: withGaps(ys) };
}
