// The review page's memory: each scan's edits, and one history of them all. review.js shows them.
//
// A scan has rows of cells, {text, doubtful, checked, box}, and the boxes of the cells in columns
// that were deleted. The browser keeps both under a checksum of the picture, where any later page
// or other tab finds them. A checked cell is the user's. All others follow the page's own reading.

const HISTORY = "jitdigits-history-" + location.pathname;
const MOST_HISTORY = 1e6; // characters: a fifth of what a browser keeps, so that edits have room
const unkept = new Map(); // what the browser has refused to keep

const blank = () => ({ text: "" });
const isUsed = (cell) => Boolean(cell.text || cell.box || cell.doubtful);

function load(key) {
  try {
    return unkept.get(key) ?? localStorage.getItem(key);
  } catch {
    return null;
  }
}

function store(key, text) {
  try {
    localStorage.setItem(key, text);
    unkept.delete(key);
  } catch {
    unkept.set(key, text);
  }
}

const stateOf = ({ rows, deleted, turn }) => JSON.stringify({ rows, deleted, turn });

function keep(scan) {
  scan.stored = stateOf(scan);
  store("jitdigits-" + scan.key, scan.stored);
}

// Take any edits that are newer than what this tab shows. Returns whether there were some.
function recall(scan) {
  const stored = load("jitdigits-" + scan.key);
  if (!stored || stored === scan.stored) return false;
  restore(scan, stored);
  scan.stored = stored;
  return true;
}

function restore(scan, state) {
  const { rows, deleted = [], turn } = JSON.parse(state);
  if (turn !== scan.turn) for (const cell of rows.flat()) cell.box = null;
  Object.assign(scan, { rows, deleted: turn === scan.turn ? deleted : [] });
  refresh(scan, JSON.parse(scan.asRead).rows);
  pad(scan);
}

// All rows get one length, and a spare row and column take what was missed altogether.
function pad(scan) {
  const { rows } = scan;
  const last = (row) => row.map(isUsed).lastIndexOf(true);
  if (!rows.length || rows.at(-1).some(isUsed)) rows.push([]);
  const width = Math.max(...rows.map((row) => Math.max(row.length, last(row) + 2)));
  for (const row of rows) while (row.length < width) row.push(blank());
}

// Edits that were made on an earlier reading.

// Whether two boxes share half of the smaller one, along x (0) or y (1).
function overlap(a, b, axis) {
  const common = Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]);
  return common > Math.min(a[axis + 2] - a[axis], b[axis + 2] - b[axis]) / 2;
}

const meet = (a, b) => Boolean(a && b) && overlap(a, b, 0) && overlap(a, b, 1);

// Put the reading into the user's table, wherever they have not settled a cell themselves.
function refresh({ rows, deleted }, reading) {
  const own = rows.flat().filter((cell) => cell.checked);
  const settled = [...deleted, ...own.map((cell) => cell.box)];
  const typed = own.filter((cell) => !cell.box).map((cell) => cell.text);
  const outdated = new Set(rows.flat().filter((cell) => !cell.checked && (cell.box || cell.text)));
  const missing = [];
  for (const read of reading.flat().filter((cell) => cell.box)) {
    const old = [...outdated].filter((cell) => meet(cell.box, read.box));
    const same = old.find((cell) => String(cell.box) === String(read.box));
    if (!same && settled.some((box) => meet(box, read.box))) {
      old.forEach((cell) => outdated.delete(cell)); // now read as one with a cell of the user's
    } else if (old.length) {
      outdated.delete(Object.assign(same ?? old[0], read));
    } else if (!typed.includes(read.text)) {
      missing.push(read);
    }
  }
  for (const cell of outdated) Object.assign(cell, { text: "", box: null, doubtful: false });
  for (const read of missing) place(rows, { ...read, doubtful: true });
}

// In the row and the column that its box lines up with, or else in new ones.
function place(rows, cell) {
  const boxes = (cells) => cells.map((other) => other?.box).filter(Boolean);
  const linesUp = (cells, axis) => boxes(cells).some((box) => overlap(box, cell.box, axis));
  const isBefore = (cells, axis) => boxes(cells).some((box) => box[axis] < cell.box[axis]);
  const after = (lines, axis) => lines.map((cells) => isBefore(cells, axis)).lastIndexOf(true) + 1;

  let r = rows.findIndex((row) => linesUp(row, 1));
  if (r < 0) rows.splice((r = after(rows, 1)), 0, rows[0].map(blank));
  const columns = rows[r].map((_, c) => rows.map((row) => row[c]));
  let c = columns.findIndex((column) => linesUp(column, 0) && !isUsed(column[r]));
  if (c < 0) {
    c = after(columns, 0);
    for (const row of rows) row.splice(c, 0, blank());
  }
  rows[r][c] = cell;
}

// The history. A step is {key, state, r, c}: a scan as it was, and the cell that was in focus.

const steps = () => JSON.parse(load(HISTORY) ?? '{"undo": [], "redo": []}');

function keepSteps({ undo, redo }) {
  let size = undo.reduce((sum, step) => sum + step.state.length, 0);
  while (size > MOST_HISTORY && undo.length > 1) size -= undo.shift().state.length;
  store(HISTORY, JSON.stringify({ undo, redo }));
}

function addStep(step) {
  keepSteps({ undo: [...steps().undo, step], redo: [] });
}

// Undo or redo the last step that is of one of these scans. Returns its place, if there is one.
function travel(way, scans) {
  const all = steps();
  while (all[way].length) {
    const { key, state, r, c } = all[way].pop();
    const scan = scans.find((other) => other.key === key);
    if (!scan) continue;
    all[way === "undo" ? "redo" : "undo"].push({ key, state: stateOf(scan), r, c });
    restore(scan, state);
    keep(scan);
    keepSteps(all);
    return { scan, r, c };
  }
}
