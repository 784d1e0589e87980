// A run's confusion matrix, and the images behind each cell.

// For each true and predicted class, how often each image fell there.
async function confusionCells(run, report) {
  const size = report.datasets[run.dataset].classes.length;
  const bytes = await (await unpack(run.mistakes)).arrayBuffer();
  const mistakes = new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[run.width](bytes);
  const cells = Array.from({ length: size }, () => Array.from({ length: size }, () => new Map()));
  let next = 0;
  for (const { images, truth } of run.splits.map((key) => report.splits[key])) {
    images.forEach((image, place) => {
      const mistake = mistakes[next++];
      const cell = cells[truth[place]][mistake ? mistake - 1 : truth[place]];
      cell.set(image, (cell.get(image) ?? 0) + 1);
    });
  }
  return cells;
}

const total = (numbers) => [...numbers].reduce((sum, number) => sum + number, 0);

function thumbnail(dataset, image) {
  const { side, columns, tiles } = dataset.layout;
  const place = dataset.places[image];
  const [row, column] = [Math.floor((place % tiles) / columns), place % columns];
  const canvas = element("canvas", { className: "thumbnail", width: side, height: side });
  const number = Math.floor(place / tiles);
  dataset.decoded ??= [];
  const sheet = (dataset.decoded[number] ??= element("img", {
    src: `data:image/webp;base64,${dataset.sheets[number]}`,
  }));
  sheet.decode().then(() => canvas.getContext("2d").drawImage(sheet, -side * column, -side * row));
  return canvas;
}

function examples(dataset, cell, truth, predicted) {
  const images = [...cell.keys()].sort((a, b) => cell.get(b) - cell.get(a));
  const caption = (image) =>
    dataset.names[image] + (cell.get(image) > 1 ? ` (${cell.get(image)} splits)` : "");
  const pictured = images.filter((image) => image in dataset.places);
  const others = images.filter((image) => !(image in dataset.places));
  const [was, became] = [dataset.classes[truth], dataset.classes[predicted]];
  const title = truth === predicted ? `${was}, recognised` : `${was}, taken for ${became}`;
  return [
    element("h3", {}, `${title}: ${images.length} image${images.length === 1 ? "" : "s"}`),
    element(
      "div",
      { className: "examples" },
      pictured.map((image) =>
        element("figure", {}, thumbnail(dataset, image), element("figcaption", {}, caption(image)))),
      element("ul", {}, others.map((image) => element("li", {}, caption(image)))),
    ),
    others.length && note("An image goes by name alone if the report is full or its file is gone."),
  ];
}

function confusionCards(cells, dataset) {
  const names = dataset.classes.map(plain);
  const counts = cells.map((row) => row.map((cell) => total(cell.values())));
  const sums = counts.map(total);
  const panel = card("", names.length > 30);
  panel.id = "examples";
  const show = (row, column) => refill(panel, examples(dataset, cells[row][column], row, column));
  const trace = {
    type: "heatmap",
    // The square root keeps rare mistakes visible.
    z: counts.map((row, r) => row.map((count) => Math.sqrt(count / (sums[r] || 1)))),
    text: counts.map((row) => row.map((count) => (count ? String(count) : ""))),
    hovertext: counts.map((row, r) =>
      row.map((count, c) => `${names[r]} → ${names[c]}: ${count} of ${sums[r]}`)),
    hoverinfo: "text",
    texttemplate: names.length <= 20 ? "%{text}" : "",
    textfont: { size: names.length > 10 ? 9 : 12 },
    colorscale: BLUES,
    zmin: 0,
    zmax: 1,
    showscale: false,
  };
  const ticks = {
    tickvals: [...names.keys()],
    ticktext: names,
    tickfont: { size: names.length > 30 ? 8 : 11 },
    showgrid: false,
  };
  const layout = {
    height: Math.min(1150, Math.max(names.length > 10 ? 540 : 400, 10 * names.length + 130)),
    xaxis: axis("predicted class", ticks),
    yaxis: axis("true class", { ...ticks, autorange: "reversed" }),
  };
  const matrix = chart("confusion", [trace], layout, (drawn) =>
    drawn.on("plotly_click", ({ points: [point] }) => {
      show(point.y, point.x);
      panel.scrollIntoView({ block: "nearest" });
    }));
  // Open on the commonest mistake.
  let [most, worst] = [0, [0, 0]];
  counts.forEach((row, r) => row.forEach((count, c) => {
    if (r !== c && count > most) [most, worst] = [count, [r, c]];
  }));
  show(...worst);
  const hint = note("Counts over all splits. Click a cell to see its images.");
  return [card("Confusion", names.length > 30, matrix, hint), panel];
}
