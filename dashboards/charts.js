// Plotly charts of the figures that distbow.report.figures describes.

const BLUES = [[0, "#f7fbff"], [0.35, "#9ecae1"], [0.7, "#3182bd"], [1, "#08306b"]];

// Plotly reads its texts as a subset of HTML.
const plain = (text) =>
  String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function axis(label, options) {
  const title = { text: plain(label), standoff: 8 };
  return { title, automargin: true, gridcolor: "#edf0f3", zeroline: false, ...options };
}

// Charts are drawn once they are in the page, where their width is known.
function chart(name, traces, layout, drawn = () => {}) {
  const node = element("div", { className: "chart" });
  node.dataset.figure = name;
  node.style.height = `${layout.height}px`;
  const look = {
    font: { family: "system-ui, sans-serif", size: 11, color: "#1c2530" },
    margin: { l: 10, r: 10, t: 20, b: 10 },
    hovermode: "closest",
  };
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["resetScale2d", "toImage"]],
    toImageButtonOptions: { format: "svg", filename: name },
  };
  queueMicrotask(() => Plotly.newPlot(node, traces, { ...look, ...layout }, config).then(drawn));
  return node;
}

function heatmapTrace(series) {
  return {
    type: "heatmap",
    x: series.x.map(plain),
    y: series.y.map(plain),
    z: series.z,
    colorscale: BLUES,
    colorbar: { thickness: 10, outlinewidth: 0 },
    texttemplate: series.x.length <= 15 ? "%{z:.1f}" : "",
    hoverongaps: false,
    hovertemplate: "%{x}, %{y}: %{z:.2f}<extra></extra>",
  };
}

function seriesTrace(series, colour) {
  const many = series.x.length > 120;
  const trace = {
    name: plain(series.name),
    x: series.x.map((x) => (typeof x === "string" ? plain(x) : x)),
    y: series.y,
    type: series.mark === "bar" ? "bar" : "scatter",
    marker: { color: colour, size: many ? 4 : 7 },
    hovertext: series.labels?.map(plain),
    hoverlabel: { namelength: -1 },
  };
  if (series.mark === "scatter") trace.mode = "markers";
  if (series.mark === "line") trace.mode = series.x.length <= 25 ? "lines+markers" : "lines";
  if (series.low) {
    trace.error_y = {
      array: series.high.map((high, place) => high - series.y[place]),
      arrayminus: series.low.map((low, place) => series.y[place] - low),
      color: series.mark === "bar" ? "#1c2530" : colour + (many ? "30" : "b0"),
      thickness: 1.2,
      width: series.x.length <= 25 ? 3 : 0,
    };
  }
  return trace;
}

function figureCard(figure, colours) {
  const heatmap = figure.series[0]?.mark === "heatmap";
  const names = new Set(figure.series.flatMap((s) => s.x).filter((x) => typeof x === "string"));
  const traces = figure.series.map((series, number) =>
    heatmap ? heatmapTrace(series) : seriesTrace(series, colours[number % colours.length]));
  const scale = (log) => (log ? { type: "log", dtick: "D2", minorloglabels: "complete" } : {});
  const categories = { type: "category", dtick: 1, showgrid: false };
  const small = names.size > 40 ? { tickfont: { size: 9 } } : {};
  const few = [...new Set(figure.series.flatMap((series) => series.x))];
  const swept = figure.series.every((s) => s.mark === "line") && few.length <= 12;
  const numbers = { ...scale(figure.log_x), ...(swept && { tickvals: few, ticktext: few.map(String) }) };
  const layout = {
    height: names.size > 12 && !heatmap ? 400 : 320,
    xaxis: axis(figure.x_label, names.size ? { ...categories, ...small } : numbers),
    yaxis: axis(
      figure.y_label,
      heatmap ? { ...categories, autorange: "reversed" } : scale(figure.log_y),
    ),
    barmode: figure.stacked ? "stack" : "group",
    showlegend: traces.length > 1 && traces.length <= colours.length,
  };
  return card(figure.title, names.size > 20, chart(figure.id, traces, layout), note(figure.note));
}
