// The review page. Names and cells only ever enter it as text.
//
// A scan has rows of cells: {text, doubtful, checked, box}. Once it has been edited, the browser
// keeps its rows under a checksum of the picture, where any later page or other tab finds them.

const scans = JSON.parse(document.getElementById("scans").textContent);
const cellOf = new WeakMap(); // for each input: {scan, r, c, cell}
const earlier = []; // for undoing: a scan, its rows as JSON, and a place in them
let current = null; // the input that last had the focus
let warning = "";

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Keeping the edits.

function withStore(action) {
  try {
    return action();
  } catch {
    warning = " This browser keeps no edits, so save before you leave.";
  }
}

// Take any edits that are newer than what this tab shows.
function recall(scan) {
  const stored = withStore(() => localStorage.getItem("jitdigits-" + scan.key));
  if (!stored || stored === scan.stored) return;
  const { rows, turn } = JSON.parse(stored);
  if (turn !== scan.turn) for (const cell of rows.flat()) cell.box = null;
  Object.assign(scan, { rows, stored });
  const place = cellOf.get(document.activeElement);
  draw(scan);
  if (place?.scan === scan) focus(scan, place.r, place.c);
}

function recallAll() {
  scans.filter((scan) => !scan.error).forEach(recall);
  showStatus();
}

function keep(scan) {
  const stored = JSON.stringify({ rows: scan.rows, turn: scan.turn });
  withStore(() => {
    localStorage.setItem("jitdigits-" + scan.key, stored);
    scan.stored = stored;
  });
  scans.filter((other) => other.key === scan.key).forEach(recall); // the same picture twice
  showStatus();
}

// Showing.

const blank = () => ({ text: "" });
const isOpen = (cell) => cell.text.includes("?") || (cell.doubtful && !cell.checked);
const wasOpen = (cell) => cell.doubtful || isOpen(cell);

function showStatus() {
  const cells = scans.flatMap((scan) => scan.rows.flat()).filter(wasOpen);
  const failed = scans.filter((scan) => scan.error).length;
  document.querySelector("[role=status]").textContent =
    `${cells.filter(isOpen).length} of ${cells.length} doubtful cells are left to check.` +
    (failed ? ` ${failed} of the files could not be read.` : "") +
    warning;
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
    Object.assign(cell, { text: input.value, checked: true });
    paint();
    keep(scan);
  };
  input.onfocus = () => {
    current = input;
    input.select();
    document.querySelector(".current")?.classList.remove("current");
    frame?.classList.add("current");
    enlarge(input, scan.picture.firstChild, cell.box);
  };
  paint();
}

// All rows get one length, and a spare row and column take what was missed altogether.
function draw(scan) {
  const isUsed = (cell) => cell.text || cell.box;
  const lengths = scan.rows.map((row) => row.map(isUsed).map(Boolean).lastIndexOf(true) + 1);
  const columns = [...Array(Math.max(0, ...lengths) + 1).keys()];
  if (lengths[lengths.length - 1] !== 0) scan.rows.push([]);
  scan.rows = scan.rows.map((row) => columns.map((c) => row[c] ?? blank()));
  scan.picture.querySelectorAll("div").forEach((frame) => frame.remove());
  scan.table.textContent = "";
  scan.rows.forEach((_, r) => {
    const line = scan.table.insertRow();
    for (const c of columns) drawCell(scan, line.insertCell(), r, c);
  });
}

function addScan(scan) {
  const section = add(document.querySelector("main"), "section");
  add(section, "h2", { textContent: scan.name });
  if (scan.error) return add(section, "p", { className: "error", textContent: scan.error });
  const pair = add(section, "div", { className: "pair" });
  const [width, height] = scan.size;
  scan.picture = add(pair, "div", { className: "picture" });
  scan.picture.style.width = `min(48vw, ${(65 * width) / height}vh, ${4 * width}px)`;
  const image = add(scan.picture, "img", { loading: "lazy", alt: scan.name, src: scan.jpeg });
  image.style.aspectRatio = width / height;
  scan.table = add(add(pair, "div", { className: "cells" }), "table");
  scan.asRead = JSON.stringify(scan.rows);
  draw(scan);
}

// Moving.

function focus(scan, r, c) {
  const within = (n, list) => list[Math.max(0, Math.min(n, list.length - 1))];
  within(c, within(r, scan.table.rows).cells).firstChild.focus();
}

// From the present cell, whether or not that is doubtful. After the last comes the Save button.
function step(backwards) {
  const inputs = [...document.querySelectorAll("main input")];
  const here = inputs.indexOf(current);
  const next = backwards
    ? inputs.slice(0, here).reverse().find((input) => wasOpen(cellOf.get(input).cell))
    : [...inputs.slice(here + 1), ...inputs].find((input) => isOpen(cellOf.get(input).cell));
  (next ?? document.getElementById("table")).focus();
  next?.scrollIntoView({ block: "center", inline: "nearest" });
}

// Mending. Each of these changes the rows, and may return the row and column to go on from.

const mendings = {
  insert({ rows }, r, c) {
    rows[r].splice(c, 0, blank());
  },
  remove({ rows }, r, c) {
    if (rows[r].some((cell) => cell.text || cell.box)) rows[r].splice(c, 1);
    else rows.splice(r, 1);
  },
  split({ rows }, r, c) {
    const { text } = rows[r][c];
    const at = current.selectionStart;
    const isSelected = at !== current.selectionEnd;
    const parts = isSelected ? (text.match(/-?./g) ?? [""]) : [text.slice(0, at), text.slice(at)];
    rows[r].splice(c, 1, ...parts.map((part) => ({ ...rows[r][c], text: part, checked: true })));
    return [r, c + parts.length - 1];
  },
  join({ rows }, r, c) {
    const [left, right = blank()] = rows[r].slice(c);
    const [a, b] = [left.box ?? right.box, right.box ?? left.box];
    const box = a && a.map((side, k) => (k < 2 ? Math.min : Math.max)(side, b[k]));
    const doubtful = Boolean(isOpen(left) || isOpen(right));
    rows[r].splice(c, 2, { text: left.text + right.text, box, doubtful });
  },
  above({ rows }, r) {
    rows.splice(r, 0, []);
    return [r, 0];
  },
  below({ rows }, r) {
    rows.splice(r + 1, 0, []);
    return [r + 1, 0];
  },
  restart(scan) {
    scan.rows = JSON.parse(scan.asRead);
  },
};

function mend(name) {
  if (name === "undo") return undo();
  if (!current?.isConnected) return;
  const { scan, r, c } = cellOf.get(current);
  earlier.push([scan, JSON.stringify(scan.rows), r, c]);
  show(scan, mendings[name](scan, r, c) ?? [r, c]);
}

// The state that is left can be had back, so that undoing loses nothing either.
function undo() {
  if (!earlier.length) return;
  const [scan, rows, r, c] = earlier.pop();
  earlier.unshift([scan, JSON.stringify(scan.rows), r, c]);
  scan.rows = JSON.parse(rows);
  show(scan, [r, c]);
}

function show(scan, [r, c]) {
  draw(scan);
  keep(scan);
  focus(scan, r, c);
}

// Saving.

// A scan's cells as text, without the rows and the last columns that stayed empty.
function corrected(scan) {
  const rows = scan.rows.map((row) => row.map((cell) => cell.text.trim()));
  const width = Math.max(0, ...rows.map((row) => row.map(Boolean).lastIndexOf(true) + 1));
  return rows.filter((row) => row.some(Boolean)).map((row) => row.slice(0, width));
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

function saveTable() {
  const rows = scans.flatMap((scan) => {
    const own = corrected(scan);
    return (own.length ? own : [[]]).map((row) => [scan.file, scan.page ?? "", ...row]);
  });
  const width = rows.reduce((most, row) => Math.max(most, row.length), 2);
  const columns = [...Array(width - 2).keys()].map((c) => `column ${c + 1}`);
  const padded = rows.map((row) => [...row, ...Array(width - row.length).fill("")]);
  save("table.csv", [["file", "page", ...columns], ...padded]);
}

// Only digits are taught, so any other text that was typed is left out.
function saveLessons() {
  const words = (scan) => corrected(scan).flat().join(" ").match(/[-0-9.,?]+/g) ?? [];
  const rows = scans.filter((scan) => !scan.error).map((scan) => [scan.name, words(scan).join(" ")]);
  save("fixed.csv", [["ImageId", "Label"], ...rows]);
}

scans.forEach(addScan);
recallAll();
window.onstorage = window.onfocus = recallAll;
document.querySelector("main").onkeydown = (event) => {
  const place = cellOf.get(event.target);
  const button = event.altKey && !event.ctrlKey && document.querySelector(`[data-key="${event.code}"]`);
  const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!place || !(button || down || event.key === "Enter")) return;
  event.preventDefault();
  if (button) return mend(button.id);
  if (down) return focus(place.scan, place.r + down, place.c);
  if (!event.shiftKey) event.target.oninput();
  step(event.shiftKey);
};
for (const button of document.querySelectorAll("#mendings button")) {
  button.onmousedown = (event) => event.preventDefault(); // so that the cell keeps its caret
  button.onclick = () => mend(button.id);
}
document.getElementById("next").onclick = () => step(false);
document.getElementById("table").onclick = saveTable;
document.getElementById("lessons").onclick = saveLessons;
document.getElementById("next").focus();
