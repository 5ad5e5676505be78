// The browser's half of pad.py. It draws the ink itself, and sends the strokes to Python.

const PAUSE = 150; // milliseconds between readings while the pen is down
const PATIENCE = 3000; // milliseconds without a reading, after which Python counts as silent
const PENDING = "<b>Reading...</b>";
const SILENCE = "<b>No answer from Python yet.</b> If the kernel was restarted, run the cells again.";

function render({ model, el }) {
  const side = model.get("side");
  el.innerHTML = `
    <div style="display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start">
      <div>
        <canvas width="${side}" height="${side}"
          style="display: block; margin: 2px; outline: 1px solid grey; touch-action: none"></canvas>
        <button style="margin-top: 0.5em">Clear</button>
      </div>
      <div class="answer"></div>
    </div>`;
  const canvas = el.querySelector("canvas");
  const context = canvas.getContext("2d");
  let strokes = []; // each a list of [x, y]
  let pen = null; // the pointer that is drawing
  let sentAt = 0;
  let timer = null; // runs while a reading is due

  function draw() {
    context.fillStyle = "white";
    context.fillRect(0, 0, side, side);
    context.lineWidth = model.get("pen");
    context.lineCap = context.lineJoin = "round";
    context.fillStyle = "black";
    for (const stroke of strokes) {
      context.beginPath(); // a click makes a dot, as it does in Python
      context.arc(...stroke[0], context.lineWidth / 2, 0, 2 * Math.PI);
      context.fill();
      context.beginPath();
      context.moveTo(...stroke[0]);
      for (const point of stroke) context.lineTo(...point);
      context.stroke();
    }
  }

  const isSent = () => JSON.stringify(strokes) === JSON.stringify(model.get("strokes"));

  function send() {
    sentAt = Date.now();
    if (isSent()) return;
    model.set("drawing", model.get("drawing") + 1);
    model.set("strokes", structuredClone(strokes));
    model.save_changes();
  }

  function extend(event) {
    const box = canvas.getBoundingClientRect();
    const x = ((event.clientX - box.left) * side) / box.width;
    const y = ((event.clientY - box.top) * side) / box.height;
    strokes.at(-1).push([Math.round(x), Math.round(y)]);
    draw();
    showAnswer();
  }

  // After a reload, the strokes come back from Python, so what is read is always what is seen.
  function showStrokes() {
    if (pen !== null) return;
    strokes = structuredClone(model.get("strokes"));
    draw();
    showAnswer();
  }

  // An answer is shown only beside the strokes that it is for.
  function showAnswer() {
    const isCurrent = isSent() && model.get("answered") === model.get("drawing");
    const answer = el.querySelector(".answer");
    clearTimeout(timer);
    answer.innerHTML = isCurrent ? model.get("answer") : PENDING;
    if (!isCurrent) timer = setTimeout(() => pen ?? (answer.innerHTML = SILENCE), PATIENCE);
  }

  canvas.onpointerdown = (event) => {
    if (pen !== null || event.button !== 0) return;
    pen = event.pointerId;
    canvas.setPointerCapture(pen); // so that a stroke may leave the pad and come back
    strokes.push([]);
    extend(event);
  };
  canvas.onpointermove = (event) => {
    if (event.pointerId !== pen) return;
    extend(event);
    if (Date.now() - sentAt > PAUSE) send();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.pointerId !== pen) return;
    pen = null;
    send();
    showAnswer();
  };
  el.querySelector("button").onclick = () => {
    strokes = [];
    draw();
    send();
    showAnswer();
  };
  model.on("change:strokes", showStrokes);
  model.on("change:answered change:answer", showAnswer);
  showStrokes();
}

export default { render };
