// Draws the plots of field_map.py. Users' text only ever goes into textContent.
const data = JSON.parse(document.querySelector("#field-data").textContent);
const [trait, date, map, legend, details, picture] = ["trait", "date", "map", "legend", "details", "picture"].map(
  (name) => document.querySelector(`#field-${name}`),
);
// Viridis, which colour-blind readers can order.
const RAMP = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];
let chosen = null;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function colour(share) {
  const at = Math.min(share * (RAMP.length - 1), RAMP.length - 1.001);
  const step = Math.floor(at);
  return `color-mix(in oklab, ${RAMP[step]}, ${RAMP[step + 1]} ${(100 * (at - step)).toFixed(1)}%)`;
}

const spelt = (value) => (value === null ? "–" : value.toLocaleString("en", { maximumSignificantDigits: 4 }));

function frame(svg, mosaic, box, margin) {
  const room = margin * Math.max(box.width, box.height);
  svg.setAttribute("viewBox", [box.x - room, box.y - room, box.width + 2 * room, box.height + 2 * room].join(" "));
  const [width, height] = mosaic.size;
  if (mosaic.picture) svg.prepend(add(svg, "image", { href: mosaic.picture, width, height, preserveAspectRatio: "none" }));
}

function drawField() {
  const mosaic = data.mosaics[date.value];
  map.replaceChildren();
  const plots = add(map, "g");
  for (const plot of mosaic.plots) {
    plot.shape = add(plots, "path", { d: plot.path, class: "plot", tabindex: 0, role: "button" });
    add(plot.shape, "title", {}, plot.labels[0][1]);
    plot.shape.onclick = plot.shape.onfocus = () => showPlot(plot.number);
  }
  frame(map, mosaic, plots.getBBox(), 0.03);
  const side = map.viewBox.baseVal.width / 110;
  const hatch = add(map, "pattern", { id: "hatch", width: side, height: side, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" });
  add(hatch, "rect", { width: side / 4, height: side, fill: "#fff" });
  add(hatch, "rect", { x: side / 4, width: side / 6, height: side, fill: "#000" });
  for (const plot of mosaic.plots.filter((plot) => plot.note)) add(map, "path", { d: plot.path, class: "doubtful" });
  colourField();
  if (chosen !== null) showPlot(chosen);
}

function colourField() {
  const { plots } = data.mosaics[date.value];
  const known = plots.map((plot) => plot.values[trait.value]).filter((value) => value !== null);
  const low = known.reduce((a, b) => Math.min(a, b), Infinity);
  const high = known.reduce((a, b) => Math.max(a, b), -Infinity);
  for (const plot of plots) {
    const value = plot.values[trait.value];
    plot.shape.style.fill = value === null ? "transparent" : colour(high > low ? (value - low) / (high - low) : 0.5);
  }
  legend.replaceChildren();
  add(legend, "span", {}, known.length ? spelt(low) : "No plot has a value.");
  if (!known.length) return;
  add(legend, "i").style.background = `linear-gradient(to right in oklab, ${RAMP})`;
  add(legend, "span", {}, spelt(high));
}

function showPlot(number) {
  chosen = number;
  const mosaic = data.mosaics[date.value];
  const plot = mosaic.plots.find((plot) => plot.number === number);
  map.querySelector(".chosen")?.classList.remove("chosen");
  plot.shape.classList.add("chosen");
  picture.replaceChildren();
  add(picture, "path", { d: plot.path, class: "plot chosen", fill: "none" });
  frame(picture, mosaic, plot.shape.getBBox(), 0.08);
  details.replaceChildren();
  if (plot.note) add(details, "div", { class: "caution" }, `Doubtful. ${plot.note}`);
  const table = add(details, "table");
  for (const [name, text] of [...plot.labels, ...data.traits.map((name, at) => [name, spelt(plot.values[at])])]) {
    const row = add(table, "tr");
    add(row, "td", { class: "text" }, name);
    add(row, "td", {}, text);
  }
}

data.traits.forEach((title, value) => add(trait, "option", { value }, title));
data.mosaics.forEach(({ title }, value) => add(date, "option", { value }, title));
date.value = data.mosaics.length - 1;
trait.onchange = colourField;
date.onchange = drawField;
drawField();
