// Elements and tables. Names only ever enter the page as text nodes.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child));
  return node;
}

const note = (text) => text && element("p", { className: "note" }, text);

function card(title, wide, ...children) {
  const heading = title && element("h3", {}, title);
  return element("div", { className: wide ? "card wide" : "card" }, heading, ...children);
}

function chooser(name, labels, choose) {
  const select = element("select", { ariaLabel: name }, labels.map((label) => new Option(label)));
  select.onchange = () => choose(select.selectedIndex);
  return select;
}

function refill(node, ...children) {
  node.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  node.replaceChildren(...children.flat().filter((child) => child));
}

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// Numbers come before text, and empty cells last in either direction.
function compareCells(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  if (typeof a === "number") return direction * (a - b);
  return direction * String(a).localeCompare(b, undefined, { numeric: true });
}

function sortableTable(table, openRun) {
  const numeric = table.columns.map((_, c) => table.rows.some((row) => typeof row[c] === "number"));
  const lines = table.texts.map((texts) => element("tr", {}, texts.map((text, c) => {
    const column = table.columns[c];
    const link = openRun && c === 0 && element("button", { onclick: () => openRun(text) }, text);
    const cell = element("td", { className: numeric[c] ? "number" : "" }, link || text);
    cell.dataset.column = column;
    if (column === "verdict") cell.dataset.verdict = text;
    return cell;
  })));
  const body = element("tbody", {}, lines);
  const headings = table.columns.map((column, c) => {
    const className = numeric[c] ? "number" : "";
    const heading = element("th", { className }, element("button", {}, column));
    heading.onclick = () => {
      const direction = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = direction === 1 ? "ascending" : "descending";
      const order = [...lines.keys()];
      order.sort((a, b) => compareCells(table.rows[a][c], table.rows[b][c], direction));
      body.append(...order.map((row) => lines[row]));
    };
    return heading;
  });
  const head = element("thead", {}, element("tr", {}, headings));
  return [element("div", { className: "scroll" }, element("table", {}, head, body)), note(table.note)];
}
