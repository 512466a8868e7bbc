"use strict";
// Users' text reaches the page as text nodes only, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const INK = "#1f2430", FAINT = "#c4c9d0", DISCORDANT = "#7b3fb3", WIDTH = 1180;
const [BACKGROUND, CONSERVED, ACCELERATED] = data.colours.states;
const SERIES = [CONSERVED, ACCELERATED, "#009e73", DISCORDANT];
const $ = (selector) => document.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const picture = (width, height, ...children) => svg("svg", {width, height, viewBox: `0 0 ${width} ${height}`}, children);
const label = (x, y, text, attributes = {}) => svg("text", {x, y, ...attributes}, text);
const stroke = (d, colour, attributes = {}, ...children) => svg("path", {d, stroke: colour, fill: "none", ...attributes}, children);
const legend = (entries) =>
  html("p", {class: "legend"}, entries.map(([colour, text]) => html("span", {}, html("i", {style: `background:${colour}`}), text)));

function format(value) {
  if (value === null) return "NA";
  if (typeof value === "string") return value;
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return Math.round(value).toLocaleString("en");
  return Math.abs(value) >= 1 ? value.toFixed(1) : Math.abs(value) >= 0.001 ? value.toPrecision(2) : value.toExponential(0);
}

// Charts

function evenTicks(low, high, count = 5) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high + step / 1e6; index++) ticks.push(+(index * step).toPrecision(6));
  return ticks;
}

// An axis that is `compressed` is linear near 0 and logarithmic far from it.
function scale({low, high, compressed}, from, to) {
  const warp = compressed ? Math.asinh : (value) => value;
  const place = (value) => from + (to - from) * (warp(value) - warp(low)) / (warp(high) - warp(low));
  const sizes = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, ...(warp(high) - warp(low) < 9 ? [3, 30, 300] : [])];
  place.ticks = compressed ? [0, ...sizes, ...sizes.map((size) => -size)].filter((tick) => low <= tick && tick <= high) : evenTicks(low, high);
  return place;
}

function chart({title, x: xAxis, y: yAxis, bars = [], cells = [], points = [], lines = [], series = [], wide}) {
  const [width, height] = wide ? [570, 330] : [372, 230], [left, right, top, bottom] = [62, width - 14, 28, height - 40];
  const x = scale(xAxis, left, right), y = scale(yAxis, bottom, top), dashed = {"stroke-dasharray": "4 3"};
  const most = cells.reduce((largest, cell) => Math.max(largest, cell[4]), 1);
  const box = (x0, x1, y0, y1, attributes, text) =>
    svg("rect", {x: x(x0), y: y(y1), width: x(x1) - x(x0), height: y(y0) - y(y1), ...attributes}, svg("title", {}, text));
  const drawing = picture(width, height,
    label(0, 14, title, {class: "title"}),
    y.ticks.map((tick) => [stroke(`M${left} ${y(tick)}H${right}`, "#eceff2"),
      label(left - 5, y(tick) + 4, tick.toLocaleString("en"), {class: "tick", "text-anchor": "end"})]),
    x.ticks.map((tick) => [stroke(`M${x(tick)} ${bottom}v4`, FAINT),
      label(x(tick), bottom + 16, tick.toLocaleString("en"), {class: "tick", "text-anchor": "middle"})]),
    stroke(`M${left} ${top}V${bottom}H${right}`, FAINT),
    label((left + right) / 2, height - 6, xAxis.label, {"text-anchor": "middle"}),
    label(0, 0, yAxis.label, {"text-anchor": "middle", transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`}),
    bars.map(([x0, x1, count]) => box(x0, x1, 0, count, {fill: CONSERVED, stroke: "#fff", "stroke-width": 0.5}, `${format(count)} loci`)),
    cells.map(([x0, x1, y0, y1, count]) =>
      box(x0, x1, y0, y1, {fill: INK, opacity: 0.2 + 0.7 * Math.log(count) / Math.log(most + 1)}, `${format(count)} loci`)),
    points.map(([px, py, model, row]) => {
      const point = svg("circle", {class: "point", cx: x(px), cy: y(py), r: 3, fill: SERIES[2 - model], opacity: 0.8}, svg("title", {}, data.rows[row][0]));
      point.onclick = () => showLocus(row).then(() => $("#locus").scrollIntoView());
      return point;
    }),
    lines.map((line, index) => stroke("M" + line.map(([px, py]) => `${x(px)} ${y(py)}`).join("L"), SERIES[index], {"stroke-width": 2})),
    xAxis.cutoff == null ? [] : stroke(`M${x(xAxis.cutoff)} ${top}V${bottom}`, INK, dashed),
    yAxis.cutoff == null ? [] : stroke(`M${left} ${y(yAxis.cutoff)}H${right}`, INK, dashed));
  return html("div", {}, drawing, legend(series.map((name, index) => [SERIES[index], name])));
}

// Trees

const species = data.tree, ROW = Math.max(10, Math.min(19, 900 / species.tips.length)), TOP = 26;
const FONT = Math.min(12, ROW - 1), rowY = (row) => TOP + (row + 0.5) * ROW, BOTTOM = rowY(species.tips.length - 0.5);
const NAMES = Math.min(240, 14 + 0.68 * FONT * species.tips.reduce((most, tip) => Math.max(most, species.names[tip].length), 0));
const tall = (...parts) => html("div", {class: "tall"}, picture(WIDTH, BOTTOM + 42, parts));

function axis(left, width, low, high, text) {
  const x = scale({low, high}, left, left + width);
  return [stroke(`M${left} ${BOTTOM + 4}h${width}`, FAINT), label(left + width / 2, BOTTOM + 35, text, {"text-anchor": "middle"}),
    evenTicks(low, high, 4).map((tick) => [stroke(`M${x(tick)} ${BOTTOM + 4}v4`, FAINT),
      label(x(tick), BOTTOM + 20, String(tick), {class: "tick", "text-anchor": "middle"})])];
}

// `tree.branches` gives the species branch of each tip, and `style` gives each edge's colour, width and tooltip.
function drawTree(tree, left, width, title, style, tipColour) {
  const reach = Math.max(...tree.x) || 1, x = (node) => left + width * tree.x[node] / reach, y = (node) => rowY(tree.y[node]);
  const edges = tree.parents.slice(0, -1).map((parent, node) => {
    const [colour, thickness, tooltip] = style(node);
    return stroke(`M${x(parent)} ${y(parent)}V${y(node)}H${x(node)}`, colour, {"stroke-width": thickness}, svg("title", {}, tooltip));
  });
  const names = tree.tips.map((node, index) => {
    const branch = tree.branches[index], look = {"font-weight": species.targets[branch] ? 700 : 400, "font-size": FONT};
    return [stroke(`M${x(node) + 3} ${y(node)}H${left + width + 3}`, FAINT, {"stroke-dasharray": "1 3"}),
      label(left + width + 6, y(node) + FONT / 3, species.names[branch], {...look, style: `fill:${tipColour(branch)}`})];
  });
  return [label(left, 14, title, {class: "title"}), edges, names, axis(left, width, 0, reach, "Substitutions per site")];
}

function showTotals() {
  const totals = data.totals[$("[name=total]:checked").value], most = Math.max(...totals, 1);
  const colour = (share) => `rgb(${[[185, 217], [192, 72], [201, 15]].map(([from, to]) => Math.round(from + (to - from) * share))})`;
  const style = (node) => [colour(Math.sqrt(totals[node] / most)), 1.3 + 3.5 * totals[node] / most, `${species.names[node]}: ${format(totals[node])}`];
  const ranked = [...totals.keys()].filter((node) => totals[node] > 0).sort((one, other) => totals[other] - totals[one]).slice(0, Math.min(15, species.tips.length));
  const left = 640 + NAMES, bar = (node) => (WIDTH - left - 60) * totals[node] / most;
  $("#totals").replaceChildren(
    tall(drawTree(species, 8, 420, "Neutral tree", style, () => INK),
      label(left, 14, "Branches with the most", {class: "title"}),
      ranked.map((node, row) => [label(left - 6, TOP + 13 + 19 * row, species.names[node].slice(0, 28), {"text-anchor": "end"}),
        svg("rect", {x: left, y: TOP + 3 + 19 * row, width: bar(node), height: 13, fill: style(node)[0]}),
        label(left + bar(node) + 5, TOP + 13 + 19 * row, format(totals[node]), {class: "tick"})])),
    legend([0, 0.25, 1].map((share) => [colour(Math.sqrt(share)), format(share * most)])));
}

// One locus

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function drawAlignment(marks, left, width) {
  const sites = marks[0].length, step = width / sites, paths = data.colours.marks.map(() => []);
  marks.forEach((row, tip) => {
    const run = (start, length) => {
      const size = Math.max(length * step, 0.6).toFixed(2);
      return `M${(left + start * step).toFixed(2)} ${rowY(tip - 0.44)}h${size}v${0.88 * ROW}h-${size}z`;
    };
    paths[0].push(run(0, sites));
    for (const match of row.matchAll(/([1-5])\1*/g)) paths[match[1]].push(run(match.index, match[0].length));
  });
  return [label(left, 14, "Differences from the ancestral sequence", {class: "title"}),
    [0, 5, 1, 2, 3, 4].map((mark) => svg("path", {d: paths[mark].join(""), fill: data.colours.marks[mark]})), axis(left, width, 0, sites, "Site")];
}

let chosen = null;
async function showLocus(row) {
  chosen = row;
  tableRows.forEach((element, index) => element.classList.toggle("chosen", index === row));
  const view = await unpack(data.views[row]);
  if (chosen !== row) return;
  const tipColour = (branch) => view.states[branch] === 2 ? ACCELERATED : INK, tree = 230, side = 8 + tree + NAMES;
  const width = WIDTH - side - (view.gene ? side + 16 : 12);
  const style = (node) => [data.colours.states[view.states[node]], 2, `${species.names[node]}: accelerated with probability ${view.accelerated[node]}`];
  const geneStyle = (node) => view.gene.discordant[node] ? [DISCORDANT, 2, "not in the species tree"] : [INK, 1.2, "in the species tree"];
  $("#locus").replaceChildren(
    html("h3", {}, data.rows[row][0]), html("p", {}, view.caption),
    legend([[BACKGROUND, "background"], [CONSERVED, "conserved"], [ACCELERATED, "accelerated"], ...(view.gene ? [[DISCORDANT, "not in the species tree"]] : []),
      ...["unchanged", "A", "C", "G", "T", "gap or unknown"].map((text, mark) => [data.colours.marks[mark], text])]),
    tall(drawTree({...species, x: view.x}, 8, tree, "Species tree, scaled by rate", style, tipColour),
      drawAlignment(view.marks, side, width),
      view.gene ? drawTree(view.gene, side + width + 24, tree, `Gene tree (probability ${format(view.gene.probability)})`, geneStyle, tipColour) : []));
}

// The table

const cellClass = (column) => data.columns[column].is_number ? {class: "number"} : {};
function cellText(value, column) {
  const {decimals} = data.columns[column];
  return value === null || decimals === null ? format(value) : value.toFixed(decimals);
}
const tableRows = [];  // made as they are scrolled to, since laying out all would take a second
function makeRow(index) {
  const row = data.rows[index], element = html("tr", {tabindex: 0}, row.map((value, column) => html("td", {...cellClass(column), title: value ?? ""}, cellText(value, column))));
  element.onclick = () => showLocus(index);
  element.onkeydown = (event) => event.key === "Enter" && showLocus(index);
  element.classList.toggle("chosen", index === chosen);
  return element;
}
const searchTexts = data.rows.map((row) => row.filter((value) => typeof value === "string").join("\n").toLowerCase());
const order = [...data.rows.keys()];

let shown = [];
function showMoreRows() {
  const body = $("#table tbody");
  body.append(...shown.slice(body.rows.length, body.rows.length + 100).map((row) => tableRows[row] ??= makeRow(row)));
}

function showTable() {
  const wanted = $("#search").value.trim().toLowerCase();
  shown = order.filter((row) => searchTexts[row].includes(wanted));
  $("#table tbody").replaceChildren();
  showMoreRows();
  $(".scroll").scrollTop = 0;
  $("#shown").textContent = `${format(shown.length)} shown, of the top ${format(order.length)} of ${format(data.loci)} loci`;
}

function sortBy(column, heading) {
  const now = heading.getAttribute("aria-sort"), ascending = now ? now === "descending" : !data.columns[column].largest_first;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const compare = data.columns[column].is_number ? (one, other) => one - other : new Intl.Collator("en", {numeric: true}).compare;
  order.sort((one, other) => {
    const [first, second] = [data.rows[one][column], data.rows[other][column]];
    return first === null || second === null ? (first === null) - (second === null) : (ascending ? 1 : -1) * compare(first, second);
  });
  showTable();
}

data.columns.forEach(({name, meaning}, column) => {
  const heading = html("th", {...cellClass(column), title: meaning, tabindex: 0}, name);
  heading.onclick = () => sortBy(column, heading);
  heading.onkeydown = (event) => event.key === "Enter" && sortBy(column, heading);
  $("#table thead tr").append(heading);
});
$("#search").oninput = showTable;
$(".scroll").onscroll = ({target}) => target.scrollHeight - target.scrollTop < 3 * target.clientHeight && showMoreRows();
for (const choice of document.querySelectorAll("[name=total]")) choice.onchange = showTotals;
for (const [section, charts] of Object.entries(data.charts)) $(`#${section} .charts`)?.append(...charts.map(chart));
showTable();
showTotals();
(data.rows.length ? showLocus(0) : Promise.resolve()).then(() => { document.body.dataset.ready = performance.now(); });
