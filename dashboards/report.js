// The page: one study at a time, and within it one run at a time.

function section(title, ...cards) {
  const present = cards.flat().filter((one) => one);
  const grid = element("div", { className: "cards" }, present);
  return present.length && element("section", {}, element("h2", {}, title), grid);
}

function settingsCard(settings, chosen, summary) {
  const rows = Object.entries(settings).map(([key, value]) => [
    key,
    (typeof value === "string" ? value : JSON.stringify(value)) +
      (chosen.includes(key) ? ", chosen by validation on each split" : ""),
  ]);
  const table = sortableTable({ columns: ["setting", "value"], rows, texts: rows });
  return card("", true, element("details", {}, element("summary", {}, summary), table));
}

function comparisonCard(board, openRun) {
  if (!board.comparisons.length) return null;
  const holder = element("div");
  const show = (number) => refill(holder, sortableTable(board.comparisons[number], openRun));
  show(0);
  const titles = board.comparisons.map((table) => table.title);
  return card(board.protocol, true, chooser("Baseline", titles, show), holder);
}

function runSection(study, report) {
  const holder = element("div", { className: "contents" });
  const labels = study.runs.map((run) => `${run.name} · ${run.percent.toFixed(2)}% · ${run.id}`);
  const select = chooser("Run", labels, show);

  async function show(number) {
    select.selectedIndex = number;
    const run = report.runs[study.runs[number].id];
    const cells = run.mistakes && (await confusionCells(run, report));
    if (select.selectedIndex !== number || !holder.isConnected) return;
    const figures = [run.recall, ...(report.decompositions[run.decomposition] ?? [])];
    const full = "The report has no room for this run's confusion matrix: use --job, or export it.";
    refill(
      holder,
      cells ? confusionCards(cells, report.datasets[run.dataset]) : card("", true, full),
      figures.map((figure) => figureCard(figure, report.colours)),
      settingsCard(run.settings, run.chosen, `Settings: ${run.protocol}`),
    );
  }

  const node = section("One run", element("div", { className: "wide" }, select), holder);
  function open(id) {
    show(study.runs.findIndex((run) => run.id === id));
    node.scrollIntoView();
  }
  return { node, show, open };
}

function wordsCard(words) {
  if (!words) return null;
  if (!words.picture) return card("", true, "The codebook or the images are no longer here.");
  const src = `data:image/webp;base64,${words.picture}`;
  return card(
    `Common words of ${words.run}`,
    true,
    element("img", { src, alt: "Image patches, nine for each visual word" }),
    note("Each word is shown as its nearest patches in a sample of the first split's training images."),
  );
}

function diagnosticCards(diagnostics, colours) {
  const findings = element("ul", {}, diagnostics.findings.map((text) => element("li", {}, text)));
  return [
    card("Findings", true, findings),
    ...diagnostics.figures.map((figure) => figureCard(figure, colours)),
    ...diagnostics.tables.map((table) => card(table.title, true, sortableTable(table))),
    settingsCard(diagnostics.params, [], "Settings of these diagnostics"),
  ];
}

function diagnosticsSection(records, colours) {
  if (!records.length) return null;
  const holder = element("div", { className: "contents" });
  const show = (number) => refill(holder, diagnosticCards(records[number], colours));
  const select = chooser("Diagnostics", records.map((record) => record.name), show);
  show(0);
  const choice = records.length > 1 && element("div", { className: "wide" }, select);
  return section("Diagnostics", choice, holder);
}

function showStudy(study, report) {
  const one = study.runs.length ? runSection(study, report) : null;
  const figures = (list) => list.map((figure) => figureCard(figure, report.colours));
  const apart = "Each table has its own splits, so runs are ranked within a table only.";
  const sections = [
    section(
      "Leaderboard",
      study.boards.length > 1 && element("div", { className: "note wide" }, apart),
      study.boards.map((b) => card(b.protocol, true, sortableTable(b.leaderboard, one.open))),
      study.quoted.map((table) => card(table.title, false, sortableTable(table))),
    ),
    section("Sweeps", figures(study.sweeps)),
    section("Differences", study.boards.map((board) => comparisonCard(board, one.open))),
    section("Time", figures(study.times)),
    one?.node,
    section("Visual words", wordsCard(study.words)),
    diagnosticsSection(study.diagnostics, report.colours),
  ].filter((node) => node);
  const { name, images, classes } = study.dataset;
  const size = `${images.toLocaleString("en")} images in ${classes} classes`;
  const runs = `${study.runs.length} run${study.runs.length === 1 ? "" : "s"}`;
  refill(
    document.querySelector("main"),
    element("h1", {}, study.title),
    note(name ? `${runs} on ${name}, ${size}` : size),
    report.warnings.map((text) => element("p", { className: "warning" }, text)),
    sections,
  );
  refill(
    document.querySelector("nav"),
    sections.map((node) =>
      element("button", { onclick: () => node.scrollIntoView() }, node.firstChild.textContent)),
  );
  one?.show(0);
}

async function start() {
  const report = await (await unpack(document.getElementById("data").textContent)).json();
  const select = document.getElementById("study");
  select.append(...report.studies.map((study) => new Option(study.title)));
  select.onchange = () => {
    showStudy(report.studies[select.selectedIndex], report);
    scrollTo(0, 0);
  };
  select.onchange();
}

start();
