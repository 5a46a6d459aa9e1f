// Draws the sections that pages.py describes. Users' text only ever becomes text nodes.
"use strict";

const PAGE_ROWS = 100;
const PALETTE = ["#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2",
  "#7f7f7f", "#bcbd22", "#17becf", "#393b79", "#637939", "#e7ba52", "#843c39", "#7b4173"];
const collator = new Intl.Collator(undefined, { numeric: true });

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(colour) {
  const node = element("span", { className: "swatch" });
  node.style.background = colour;
  return node;
}

// A table that sorts by any column, and holds one page of its rows at a time.
function pagedTable(columns, cellOf = (row, key) => String(row[key] ?? "")) {
  let rows = [], page = 0, sorting = null, chosen = null;
  const body = element("tbody"), count = element("span");
  const turn = (step) => () => { page += step; draw(); };
  const previous = element("button", { onclick: turn(-1) }, "Previous");
  const next = element("button", { onclick: turn(1) }, "Next");
  const pager = element("div", { className: "controls" }, previous, next, count);
  const titles = columns.map(({ key, title }) => element("button", { onclick: () => {
    sorting = { key, sign: sorting?.key === key ? -sorting.sign : 1 };
    show(rows);
  } }, title));
  const classOf = (column) => ({ className: column.number ? "number" : "" });

  function draw() {
    const first = page * PAGE_ROWS, some = rows.slice(first, first + PAGE_ROWS);
    body.replaceChildren(...some.map((row) => element(
      "tr", { className: row === chosen ? "chosen" : "" },
      ...columns.map((column) => element("td", classOf(column), cellOf(row, column.key))))));
    columns.forEach(({ key, title }, index) => {
      titles[index].textContent = title + (sorting?.key !== key ? "" : sorting.sign > 0 ? " ▲" : " ▼");
    });
    count.textContent = `${first + 1} to ${first + some.length} of ${rows.length}`;
    previous.disabled = page === 0;
    next.disabled = first + PAGE_ROWS >= rows.length;
    pager.style.display = rows.length > PAGE_ROWS ? "" : "none";
  }

  function show(newRows) {
    rows = [...newRows];
    if (sorting) {
      const { key, sign } = sorting, number = columns.find((c) => c.key === key).number;
      const value = (row) => parseFloat(row[key]) || 0;
      rows.sort((a, b) => sign * (number ? value(a) - value(b) : collator.compare(a[key], b[key])));
    }
    page = 0;
    draw();
  }

  function choose(row) {
    chosen = row;
    page = Math.floor(rows.indexOf(row) / PAGE_ROWS);
    draw();
    return body.querySelector(".chosen");
  }

  const head = element("tr", {}, ...titles.map((t, i) => element("th", classOf(columns[i]), t)));
  const node = element("div", {}, pager, element("table", {}, element("thead", {}, head), body));
  return { node, show, choose };
}

function table({ columns, rows }) {
  const { node, show } = pagedTable(columns);
  show(rows);
  return [node];
}

// Counts of one thing against another, each shaded by its fraction of the row.
function matrix({ row_titles, column_titles, counts }) {
  const rows = counts.map((row, index) => {
    const total = row.reduce((a, b) => a + b, 0) || 1;
    return element("tr", {}, element("th", {}, row_titles[index]), ...row.map((count) => {
      const cell = element("td", {}, count ? String(count) : "");
      cell.style.background = `rgba(31, 119, 180, ${0.7 * Math.sqrt(count / total)})`;
      return cell;
    }));
  });
  const head = element("tr", {}, ...["", ...column_titles].map((title) => element("th", {}, title)));
  return [element("table", { className: "matrix" }, head, ...rows)];
}

// A canvas on which a click chooses the nearest of the events that were drawn.
function picture(label, paint, onChoose) {
  const canvas = element("canvas", { ariaLabel: label, role: "img" });
  let marks = [];
  canvas.onclick = ({ offsetX, offsetY }) => {
    const distance = ([left, right, y]) =>
      Math.hypot(Math.max(left - offsetX, offsetX - right, 0), y - offsetY);
    const nearest = marks.reduce((a, b) => (distance(b) < distance(a) ? b : a), marks[0]);
    if (nearest && distance(nearest) < 12) onChoose(nearest[3]);
  };
  function draw(events, colourOf) {
    const { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui", textBaseline: "middle", strokeStyle: "#dfe3e9" });
    pen.fillStyle = "#5a6474";
    const place = paint(pen, width, height);
    pen.stroke();
    marks = events.map((event) => [...place(event), event]);
    pen.globalAlpha = 0.8;
    for (const [left, right, y, event] of marks) {
      pen.fillStyle = colourOf(event);
      pen.fillRect(left - 2, y - 2.5, right - left + 4, 5);
    }
  }
  return { node: element("div", {}, element("h2", {}, label), canvas), draw };
}

// Azimuth over time. Several recordings follow each other, each up to the end of its last event.
function paintTimeline(pen, width, height, lengths) {
  const starts = new Map();
  let total = 0;
  for (const [file, seconds] of lengths) {
    starts.set(file, total);
    total += seconds;
  }
  const x = (seconds) => 74 + (seconds / (total || 1)) * (width - 92);
  const y = (azimuth) => 8 + ((180 - azimuth) / 360) * (height - 32);
  pen.textAlign = "right";
  ["back", "left 90°", "front 0°", "right -90°", "back"].forEach((text, index) => {
    pen.rect(x(0), y(180 - 90 * index), x(total) - x(0), 0);
    pen.fillText(text, 66, y(180 - 90 * index));
  });
  const steps = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400];
  const step = steps.find((seconds) => total / seconds <= 12) ?? total / 12;
  const ticks = starts.size > 1 ? [...starts] : Array.from(
    { length: Math.floor(total / step) + 1 }, (_, index) => [`${index * step} s`, index * step]);
  pen.textAlign = starts.size > 1 ? "left" : "center";
  let free = 0;
  for (const [text, seconds] of ticks) {
    pen.rect(x(seconds), y(180), 0, y(-180) - y(180));
    if (x(seconds) < free) continue;
    pen.fillText(text.slice(-30), x(seconds), height - 10);
    free = x(seconds) + pen.measureText(text.slice(-30)).width + 10;
  }
  return (e) => [x(starts.get(e.file) + e.onset), x(starts.get(e.file) + e.offset), y(e.azimuth)];
}

// Front is up, the horizon is the rim, and straight up or down is the centre.
function paintMap(pen, width, height) {
  const radius = Math.min(width / 2 - 34, height / 2 - 20);
  const at = (azimuth, reach) => [
    width / 2 - reach * Math.sin((azimuth * Math.PI) / 180),
    height / 2 - reach * Math.cos((azimuth * Math.PI) / 180)];
  pen.textAlign = "center";
  ["front", "left", "back", "right"].forEach((text, index) => {
    pen.fillText(text, ...at(90 * index, radius + (index % 2 ? 20 : 12)));
    pen.moveTo(...at(0, 0));
    pen.lineTo(...at(90 * index, radius));
  });
  for (const third of [1, 2, 3]) {
    pen.moveTo(...at(-90, (radius * third) / 3));
    pen.arc(...at(0, 0), (radius * third) / 3, 0, 2 * Math.PI);
  }
  return (event) => {
    const [x, y] = at(event.azimuth, radius * (1 - Math.abs(event.elevation) / 90));
    return [x, x, y];
  };
}

function events({ columns, rows, files }) {
  const classes = [...new Set(rows.map((row) => row.class))].sort(collator.compare);
  const colours = new Map(classes.map((name, index) =>
    [name, PALETTE[index] ?? `hsl(${(index * 137) % 360} 60% 45%)`]));
  const colourOf = (event) => colours.get(event.class);
  const lengths = new Map(files.map((file) => [file, 1]));
  for (const row of rows) lengths.set(row.file, Math.max(lengths.get(row.file), row.offset));

  const list = pagedTable(columns, (row, key) => {
    if (key === "class") {
      return element("span", { className: "class" }, swatch(colourOf(row)), row.class);
    }
    if (key !== "clip" || !row.clip) return String(row[key] ?? "");
    const src = `./${row.clip.split("/").map(encodeURIComponent).join("/")}`;
    return element("audio", { controls: true, preload: "none", src });
  });
  function choose(event) {
    const row = list.choose(event);
    row.scrollIntoView({ block: "nearest" });
    row.querySelector("audio")?.play();
  }
  const recording = element("select", { id: "recording" },
    ...["All recordings", ...files].map((file) => element("option", {}, file)));
  const search = element("input", { id: "search", type: "search", placeholder: "Class, file or time" });
  const least = element("input", { id: "least", type: "range", min: 0, max: 1, step: 0.05, value: 0 });
  const boxes = new Map(classes.map((name) => [name, element("input", { type: "checkbox", checked: true })]));
  const summary = element("span", { id: "summary" });
  const onlyFile = () => files[recording.selectedIndex - 1];
  const timeline = picture("Azimuth over time", (...area) => paintTimeline(
    ...area, [...lengths].filter(([file]) => [undefined, file].includes(onlyFile()))), choose);
  const map = picture("From above", paintMap, choose);

  function refresh() {
    const words = search.value.toLowerCase(), file = onlyFile();
    const shown = rows.filter((row) => boxes.get(row.class).checked
      && [undefined, row.file].includes(file) && row.confidence >= least.valueAsNumber
      && `${row.class} ${row.file} ${row.clock_time ?? ""}`.toLowerCase().includes(words));
    summary.textContent = `${shown.length} of ${rows.length} events`;
    list.show(shown);
    for (const { draw } of [timeline, map]) draw(shown, colourOf);
  }
  const controls = element("div", { oninput: refresh },
    element("div", { className: "controls" }, recording, search,
      element("label", {}, "Least confidence ", least), summary),
    element("div", { className: "controls" }, ...classes.map((name) =>
      element("label", {}, boxes.get(name), swatch(colours.get(name)), name))));
  addEventListener("resize", refresh);
  queueMicrotask(refresh);
  return [controls, element("div", { className: "pictures" }, timeline.node, map.node), list.node];
}

const page = JSON.parse(document.getElementById("data").textContent);
const paragraph = (text) => (text ? [element("p", {}, text)] : []);
document.title = page.title;
document.querySelector("main").append(
  element("h1", {}, page.title), ...paragraph(page.text),
  ...page.sections.map((section) => element(
    "section", {}, ...(section.title ? [element("h2", {}, section.title)] : []),
    ...paragraph(section.text), ...{ table, matrix, events }[section.kind](section))));
