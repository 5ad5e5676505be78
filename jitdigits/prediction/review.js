// The review page: showing, editing and saving. Names and cells only ever enter it as text.

const scans = JSON.parse(document.getElementById("scans").textContent);
const readable = scans.filter((scan) => !scan.error);
const cellOf = new WeakMap(); // for each input: {scan, r, c, cell}
const button = (id) => document.getElementById(id);
let current = null; // the input that last had the focus
let isTyping = false; // in that cell, since it got the focus. It all counts as one step

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Showing.

const isOpen = (cell) => cell.text.includes("?") || (cell.doubtful && !cell.checked);
const wasOpen = (cell) => cell.doubtful || isOpen(cell);

function showStatus() {
  const cells = scans.flatMap((scan) => scan.rows.flat()).filter(wasOpen);
  const failed = scans.filter((scan) => scan.error).length;
  document.querySelector("[role=status]").textContent =
    `${cells.filter(isOpen).length} of ${cells.length} doubtful cells are left to check.` +
    (failed ? ` ${failed} of the files could not be read.` : "") +
    (unkept.size ? " This browser keeps no edits, so save before you leave." : "");
}

async function enlarge(input, image, box) {
  const canvas = document.querySelector("canvas");
  const context = canvas.getContext("2d");
  context.setTransform(1, 0, 0, 1, 0, 0);
  context.clearRect(0, 0, canvas.width, canvas.height);
  if (!box) return;
  image.loading = "eager";
  await image.decode();
  if (input !== current) return;
  const sides = [image.naturalWidth, image.naturalHeight];
  const [left, top, right, bottom] = box.map((share, k) => share * sides[k % 2]);
  const zoom = 0.6 * Math.min(canvas.width / (right - left), canvas.height / (bottom - top));
  const middle = [canvas.width - zoom * (left + right), canvas.height - zoom * (top + bottom)];
  context.setTransform(zoom, 0, 0, zoom, middle[0] / 2, middle[1] / 2);
  context.drawImage(image, 0, 0);
}

function drawCell(scan, parent, r, c) {
  const cell = scan.rows[r][c];
  const input = add(parent, "input", { value: cell.text, autocomplete: "off" });
  input.setAttribute("aria-label", `row ${r + 1}, column ${c + 1}`);
  cellOf.set(input, { scan, r, c, cell });
  const frame = cell.box && add(scan.picture, "div", { onclick: () => input.focus() });
  if (frame) {
    const [left, top, right, bottom] = cell.box.map((share) => 100 * share);
    frame.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }
  function paint() {
    input.style.width = `${cell.text.length + 2}ch`;
    input.className = isOpen(cell) ? "doubtful" : cell.checked ? "checked" : "";
    frame?.classList.toggle("doubtful", Boolean(isOpen(cell)));
  }
  input.oninput = () => {
    change({ scan, r, c }, () => Object.assign(cell, { text: input.value, checked: true }));
    isTyping = true;
    paint();
    addCells(scan);
  };
  input.onfocus = () => {
    current = input;
    isTyping = false;
    input.select();
    document.querySelector(".current")?.classList.remove("current");
    frame?.classList.add("current");
    enlarge(input, scan.picture.firstChild, cell.box);
  };
  paint();
}

// Those that the table lacks. The others stay, so that typing goes on undisturbed.
function addCells(scan) {
  scan.rows.forEach((cells, r) => {
    const line = scan.table.rows[r] ?? scan.table.insertRow();
    for (let c = line.cells.length; c < cells.length; c++) drawCell(scan, line.insertCell(), r, c);
  });
}

function draw(scan) {
  const place = cellOf.get(document.activeElement);
  scan.picture.querySelectorAll("div").forEach((frame) => frame.remove());
  scan.table.textContent = "";
  addCells(scan);
  if (place?.scan === scan) focus(place);
}

function showNewerEdits() {
  readable.filter(recall).forEach(draw);
  showStatus();
}

function addScan(scan) {
  const section = add(document.querySelector("main"), "section");
  add(section, "h2", { textContent: scan.name });
  if (scan.error) return add(section, "p", { className: "error", textContent: scan.error });
  if (!scan.rows.length) {
    add(section, "p", { textContent: "No digit was found. Type any that you see, or accept that." });
    scan.rows = [[{ text: "", doubtful: true }]];
  }
  const pair = add(section, "div", { className: "pair" });
  const [width, height] = scan.size;
  scan.picture = add(pair, "div", { className: "picture" });
  scan.picture.style.width = `min(var(--picture), ${(65 * width) / height}vh, ${4 * width}px)`;
  const image = add(scan.picture, "img", { loading: "lazy", alt: scan.name, src: scan.jpeg });
  image.style.aspectRatio = width / height;
  scan.table = add(add(pair, "div", { className: "cells" }), "table");
  scan.deleted = [];
  pad(scan);
  scan.asRead = stateOf(scan);
  draw(scan);
}

// Moving.

function focus({ scan, r, c }) {
  const within = (n, list) => list[Math.max(0, Math.min(n, list.length - 1))];
  within(c, within(r, scan.table.rows).cells).firstChild.focus();
}

// From the present cell, whether or not that is doubtful. After the last comes the Save button.
function step(backwards) {
  const inputs = [...document.querySelectorAll("main input")];
  const here = inputs.indexOf(current);
  if (backwards) {
    const end = document.activeElement === current ? here : here + 1;
    const last = inputs.slice(0, end).reverse().find((input) => wasOpen(cellOf.get(input).cell));
    return last && centre(last);
  }
  const later = [...inputs.slice(here + 1), ...inputs];
  const next = later.find((input) => isOpen(cellOf.get(input).cell));
  if (next) centre(next);
  else button("table").focus();
}

function centre(input) {
  input.focus();
  input.scrollIntoView({ block: "center", inline: "nearest" });
}

// Editing. Rows and columns only ever move whole, so a table stays aligned.

function change({ scan, r, c }, action) {
  const state = stateOf(scan);
  action();
  pad(scan);
  if (stateOf(scan) === state) return;
  if (!isTyping) addStep({ key: scan.key, state, r, c });
  keep(scan);
  showNewerEdits(); // the page may hold the same picture twice
}

const mendings = {
  insertRow({ rows }, r) {
    rows.splice(r, 0, []);
  },
  insertColumn({ rows }, r, c) {
    for (const row of rows) row.splice(c, 0, blank());
  },
  deleteColumn({ rows, deleted }, r, c) {
    deleted.push(...rows.map((row) => row.splice(c, 1)[0].box).filter(Boolean));
  },
  restart(scan) {
    Object.assign(scan, JSON.parse(scan.asRead));
  },
};

function mend(name) {
  if (!current) return;
  const place = cellOf.get(current);
  isTyping = false;
  change(place, () => mendings[name](place.scan, place.r, place.c));
  draw(place.scan);
  focus(place);
}

function undoOrRedo(way) {
  const place = travel(way, readable);
  if (!place) return;
  draw(place.scan);
  focus(place);
  showNewerEdits();
}

// By the key's letter, wherever the keyboard has it. One with no Latin letters goes by the place.
function wayOf(event) {
  if (!(event.ctrlKey || event.metaKey) || event.altKey) return null;
  const isOtherAlphabet = /^\p{L}$/u.test(event.key) && !/\p{Script=Latin}/u.test(event.key);
  const letter = (isOtherAlphabet ? event.code.replace("Key", "") : event.key).toLowerCase();
  if (letter === "z") return event.shiftKey ? "redo" : "undo";
  return letter === "y" && event.ctrlKey ? "redo" : null;
}

function onKey(event) {
  if (event.isComposing) return;
  const place = cellOf.get(event.target);
  const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (wayOf(event)) {
    undoOrRedo(wayOf(event));
  } else if (event.key === "Enter" && event.shiftKey) {
    step(true);
  } else if (place && event.key === "Enter") {
    event.target.oninput();
    step(false);
  } else if (place && down) {
    focus({ ...place, r: place.r + down });
  } else if (place && event.key === "Escape") {
    button("next").focus();
  } else {
    return;
  }
  event.preventDefault();
}

// Saving.

// A scan's cells, without the rows and the last columns that are empty.
function corrected(scan) {
  const hasText = (cell) => Boolean(cell.text.trim());
  const width = Math.max(0, ...scan.rows.map((row) => row.map(hasText).lastIndexOf(true) + 1));
  return scan.rows.filter((row) => row.some(hasText)).map((row) => row.slice(0, width));
}

// As write_csv does in support/text.py. The first character tells Excel that this is UTF-8.
function save(name, rows) {
  function safe(cell) {
    if (/^ *[=+\-@\t\r\n]/.test(cell) && !/^-[0-9]*[.,]?[0-9]+$/.test(cell)) cell = "'" + cell;
    return /[",;\t\r\n]/.test(cell) ? `"${cell.replace(/"/g, '""')}"` : cell;
  }
  const content = rows.map((row) => row.map(String).map(safe).join(",") + "\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", ...content], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

// As --table writes it, and --checked reads it: see sheets.py.
function saveTable() {
  const lines = scans.flatMap((scan) => {
    const rows = scan.error ? [[{ text: "error: " + scan.error }]] : corrected(scan);
    return (rows.length ? rows : [[]]).map((cells) => ({ scan, cells }));
  });
  const width = lines.reduce((most, { cells }) => Math.max(most, cells.length), 0);
  const columns = [...Array(width).keys()];
  const table = lines.map(({ scan, cells }) => [
    scan.file,
    scan.page ?? "",
    ...columns.map((c) => cells[c]?.text.trim() ?? ""),
    columns.filter((c) => cells[c] && isOpen(cells[c])).map((c) => c + 1).join(" "),
  ]);
  const header = ["file", "page", ...columns.map((c) => `column ${c + 1}`), "unchecked columns"];
  const end = table.some((row) => row.at(-1)) ? header.length : -1;
  save("table.csv", [header, ...table].map((row) => row.slice(0, end)));
}

// Only digits are taught, so any other text that was typed is left out.
function saveLessons() {
  const words = (scan) => scan.rows.flat().flatMap((cell) => cell.text.match(/[-0-9.,/:?]+/g) ?? []);
  const rows = readable.map((scan) => [scan.name, words(scan).join(" ")]);
  save("fixed.csv", [["ImageId", "Label"], ...rows]);
}

scans.forEach(addScan);
showNewerEdits();
window.onstorage = window.onfocus = showNewerEdits;
document.onkeydown = onKey;
document.addEventListener("beforeinput", (event) => {
  const way = { historyUndo: "undo", historyRedo: "redo" }[event.inputType]; // from a menu
  if (!way) return;
  event.preventDefault();
  undoOrRedo(way);
});
for (const name in mendings) button(name).onclick = () => mend(name);
for (const way of ["undo", "redo"]) button(way).onclick = () => undoOrRedo(way);
button("next").onclick = () => step(false);
button("table").onclick = saveTable;
button("lessons").onclick = saveLessons;
button("next").focus();
