import { element, setMessage } from "./dom.js";
import { DAY_MS, timeTicks, valueTicks } from "./scales.js";

const REACH_PX = 8; // how near to a row the pointer must be

/**
 * A scrolling chart on a canvas. What it draws is `{ trace, bands, lines, marked, fromZero, reaching, describe }`:
 * `bands` are `{ colour, low, high }` and `lines` are `{ colour, width, value }`. Colours are names of CSS variables.
 * `low`, `high`, `value`, `marked` and `describe` are functions of a row's index that return null where there is nothing.
 * `describe` words the row under the pointer. The vertical axis always reaches the two values of `reaching`.
 */
export class Chart {
  #canvas;
  #range = null;
  #drawn = null;
  #pointerX = null;
  #readout = element("output", { className: "readout", hidden: true });
  #pointerLine = element("div", { className: "cursor", hidden: true });
  #timeLine = element("div", { className: "cursor playing", hidden: true });

  constructor(canvas) {
    this.#canvas = canvas;
    canvas.after(this.#timeLine, this.#pointerLine, this.#readout);
    const pointAt = (clientX) => {
      this.#pointerX = clientX;
      this.#showReadout();
    };
    for (const name of ["pointerdown", "pointermove"]) canvas.addEventListener(name, ({ clientX }) => pointAt(clientX));
    canvas.addEventListener("pointercancel", () => pointAt(null));
    // A finger leaves as it lifts, and the readout of its tap must stay.
    canvas.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && pointAt(null));
  }

  /** Draws a vertical line at a time. */
  markTime(time) {
    if (this.#drawn) this.#place(this.#timeLine, time);
  }

  /** The time under a place in the window, as last drawn. */
  timeAt(clientX) {
    const { left, right, start, end } = this.#drawn;
    const share = (clientX - this.#canvas.getBoundingClientRect().left - left) / (right - left);
    return start + Math.min(Math.max(share, 0), 1) * (end - start);
  }

  draw({ trace, bands = [], lines = [], marked, fromZero, reaching, describe }, start, end) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!width || !height) return;
    const style = getComputedStyle(this.#canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const em = parseFloat(style.fontSize);
    const [left, right, top, bottom] = [3.4 * em, width - 3, 0.5 * em, height - 1.6 * em];

    const { time } = trace.columns;
    const rows = [Math.max(trace.indexAt(start) - 1, 0), Math.min(trace.indexAt(end) + 1, time.length)];
    const edges = [...bands.flatMap((band) => [band.low, band.high]), ...lines.map((line) => line.value)];
    const [low, high] = this.#fit(edges, rows, fromZero, reaching);
    this.#drawn = { left, right, start, end, trace, describe };
    this.#showReadout();
    const x = (at) => left + ((at - start) / (end - start)) * (right - left);
    const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);

    const context = this.#clearedContext(width, height);
    Object.assign(context, { font: `${em}px ${style.fontFamily}`, textBaseline: "middle", textAlign: "right" });
    const rule = (label, textAt, rectangle) => {
      context.fillStyle = colour("rule");
      context.fillRect(...rectangle);
      context.fillStyle = colour("soft");
      context.fillText(label, ...textAt);
    };
    for (const [tick, label] of valueTicks(low, high, Math.max((bottom - top) / (2.2 * em), 5))) {
      rule(label, [left - 0.5 * em, y(tick)], [left, Math.round(y(tick)), right - left, 1]);
    }
    context.textAlign = "center";
    for (const [tick, label] of timeTicks(start, end, (right - left) / ((end - start > 3 * DAY_MS ? 8 : 6) * em))) {
      const fits = x(tick) + context.measureText(label).width / 2 < width;
      rule(fits ? label : "", [x(tick), bottom + em], [x(tick), top, 1, bottom - top]);
    }

    context.beginPath();
    context.rect(left, 0, width - left, height);
    context.clip();
    const paint = (name, lineWidth, edges) => {
      Object.assign(context, { strokeStyle: colour(name), fillStyle: colour(name), lineWidth });
      for (const run of runs(trace, edges[0], rows)) {
        context.beginPath();
        for (const row of run) context.lineTo(x(time[row]), y(edges[0](row)));
        if (edges[1]) for (const row of run.reverse()) context.lineTo(x(time[row]), y(edges[1](row)));
        if (edges[1]) context.fill();
        if (run.length === 1) context.arc(x(time[run[0]]), y(edges[0](run[0])), lineWidth / 2, 0, 2 * Math.PI);
        context.stroke();
      }
    };
    for (const band of bands) paint(band.colour, 1.2, [band.low, band.high]);
    for (const line of lines) paint(line.colour, (line.width * em) / 12, [line.value]);
    if (marked) paint("caution", 0.3 * em, [(row) => (marked(row) ? low : null)]);
  }

  #place(line, time) {
    const { left, right, start, end } = this.#drawn;
    line.hidden = !(start <= time && time <= end);
    line.style.left = `${left + ((time - start) / (end - start)) * (right - left)}px`;
  }

  #showReadout() {
    if (!this.#drawn?.describe) return;
    const { left, right, start, end, trace, describe } = this.#drawn;
    const at = this.#pointerX === null ? NaN : this.timeAt(this.#pointerX);
    const row = trace.nearestRow(at, Math.max(trace.gap / 2, (REACH_PX * (end - start)) / (right - left)));
    setMessage(this.#readout, Number.isNaN(at) ? "" : ((row === null ? null : describe(row)) ?? "No value here"));
    this.#place(this.#pointerLine, row === null ? at : trace.columns.time[row]);
  }

  #clearedContext(width, height) {
    const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
    if (size.width !== this.#canvas.width || size.height !== this.#canvas.height) Object.assign(this.#canvas, size);
    const context = this.#canvas.getContext("2d");
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    return Object.assign(context, { lineJoin: "round", lineCap: "round" });
  }

  /** The vertical range, which is kept for as long as it fits the data, so that the chart does not jump. */
  #fit(values, [first, stop], fromZero, reaching = [Infinity, -Infinity]) {
    let [low, high] = reaching;
    for (const valueOf of values) {
      for (let row = first; row < stop; row++) {
        const value = valueOf(row);
        if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    }
    if (low > high) return this.#range ?? [fromZero ? 0 : -1, 1];
    if (fromZero) low = 0;
    const margin = 0.15 * (high - low) || 1;
    const [shownLow, shownHigh] = this.#range ?? [];
    const fits = shownLow <= low && high <= shownHigh && shownHigh - shownLow < 2 * (high - low);
    if (!fits) this.#range = [fromZero ? 0 : low - margin, high + margin];
    return this.#range;
  }
}

/** Returns the unbroken runs of rows, so that a gap stays a gap. */
function runs(trace, valueOf, [first, stop]) {
  const { time } = trace.columns;
  const allRuns = [];
  for (let row = first; row < stop; row++) {
    if (valueOf(row) === null) continue;
    const joined = allRuns.at(-1)?.at(-1) === row - 1 && time[row] - time[row - 1] <= trace.gap;
    if (joined) allRuns.at(-1).push(row);
    else allRuns.push([row]);
  }
  return allRuns;
}
