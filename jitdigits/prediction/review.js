// The review page. Names and cells only ever enter it as text.

const source = document.getElementById("pages");
const pages = JSON.parse(source.textContent);
const storeName = "jitdigits-" + source.dataset.key;
const doubts = []; // the inputs of the doubtful cells, in reading order
let edits = {}; // the text of each cell that was changed or accepted, by its place
let warning = "";
let current = null;

function withStore(action) {
  try {
    action();
  } catch {
    warning = " This browser keeps no edits, so save before you leave.";
  }
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function showStatus() {
  const left = doubts.filter((input) => !(input.name in edits)).length;
  document.querySelector("[role=status]").textContent =
    `${left} of ${doubts.length} doubtful cells are left to check.${warning}`;
}

function accept(input) {
  edits[input.name] = input.value;
  input.classList.add("checked");
  withStore(() => localStorage.setItem(storeName, JSON.stringify(edits)));
  showStatus();
}

async function enlarge(input, image, box) {
  const canvas = document.querySelector("canvas");
  const context = canvas.getContext("2d");
  context.reset();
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

function addCell(parent, picture, cell, place, label) {
  const input = add(parent, "input", { name: place, ariaLabel: label, autocomplete: "off" });
  input.value = edits[place] ?? cell?.text ?? "";
  input.size = Math.max(1, input.value.length);
  input.classList.toggle("checked", place in edits);
  input.oninput = () => accept(input);
  const frame = cell && add(picture, "div", { onclick: () => input.focus() });
  if (cell) {
    const [left, top, right, bottom] = cell.box.map((share) => 100 * share);
    frame.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }
  if (cell?.doubtful) {
    doubts.push(input);
    for (const element of [input, frame]) element.classList.add("doubtful");
  }
  input.onfocus = () => {
    current = input;
    input.select();
    document.querySelector(".current")?.classList.remove("current");
    frame?.classList.add("current");
    enlarge(input, picture.firstChild, cell?.box);
  };
  return input;
}

// Returns the page's inputs, row by row. A spare row and column take what was missed altogether.
function addPage(page, p) {
  const section = add(document.querySelector("main"), "section");
  add(section, "h2", { textContent: page.name });
  const pair = add(section, "div", { className: "pair" });
  const picture = add(pair, "div", { className: "picture" });
  const [width, height] = page.size;
  picture.style.width = `min(48vw, ${(65 * width) / height}vh, ${4 * width}px)`;
  const image = add(picture, "img", { loading: "lazy", alt: page.name, src: page.picture });
  image.style.aspectRatio = width / height;

  const cells = add(pair, "div", { className: "cells" });
  const table = add(cells, "table");
  const columns = [...Array((page.rows[0]?.length ?? 0) + 1).keys()];
  const rows = [...page.rows, []].map((row, r) => {
    const line = table.insertRow();
    const label = (c) => `row ${r + 1}, column ${c + 1}`;
    return columns.map((c) => addCell(line.insertCell(), picture, row[c], [p, r, c].join(), label(c)));
  });
  if (page.strays.length) {
    const line = add(cells, "p", { textContent: "Left out, and in no row (a number typed here becomes a last row): " });
    const blank = (cell) => ({ ...cell, text: "" });
    rows.push(page.strays.map((cell, s) => addCell(line, picture, blank(cell), [p, s].join(), "left out")));
  }
  return rows;
}

// From the present cell, whether or not that is doubtful. After the last comes the Save button.
function step(backwards) {
  const side = backwards ? Node.DOCUMENT_POSITION_PRECEDING : Node.DOCUMENT_POSITION_FOLLOWING;
  const ahead = doubts.filter((input) => !current || current.compareDocumentPosition(input) & side);
  const unchecked = (input) => !(input.name in edits);
  const next = backwards ? ahead.at(-1) : (ahead.find(unchecked) ?? doubts.find(unchecked));
  (next ?? document.getElementById("table")).focus();
  next?.scrollIntoView({ block: "center", inline: "nearest" });
}

// A page's cells as text, without the rows and the spare column that stayed empty.
function corrected(p) {
  const rows = inputs[p].map((row) => row.map((input) => input.value.trim()));
  const kept = rows.filter((row) => row.some(Boolean));
  return kept.some((row) => row.at(-1)) ? kept : kept.map((row) => row.slice(0, -1));
}

// As write_csv does in support/text.py.
function save(name, rows) {
  function safe(cell) {
    if (/^ *[=+\-@\t\r\n]/.test(cell) && !/^-[0-9]*[.,]?[0-9]+$/.test(cell)) cell = "'" + cell;
    return /[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
  }
  const content = rows.map((row) => row.map(safe).join(",") + "\n");
  const href = URL.createObjectURL(new Blob(content, { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

withStore(() => (edits = JSON.parse(localStorage.getItem(storeName)) ?? {}));
const inputs = pages.map(addPage);
document.querySelector("main").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  if (!event.shiftKey) accept(event.target);
  step(event.shiftKey);
};
document.getElementById("next").onclick = () => step(false);
document.getElementById("table").onclick = () =>
  save("table.csv", pages.flatMap((_, p) => [...corrected(p), []]).slice(0, -1));
document.getElementById("lessons").onclick = () => {
  const label = (p) => corrected(p).flat().filter(Boolean).join(" ");
  save("fixed.csv", [["ImageId", "Label"], ...pages.map((page, p) => [page.name, label(p)])]);
};
showStatus();
document.getElementById("next").focus();
