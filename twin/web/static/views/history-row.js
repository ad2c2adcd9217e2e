// One stored series over a range: its highest and lowest value, and its chart.

import { Chart } from "../chart.js";
import { caveatTag, element, fromTemplate, setText } from "../dom.js";
import { figure, iso, minute, moment, peakTime, peakValue, titleOf } from "../formatting.js";
import { GAP_STEPS, Trace } from "../trace.js";
import { axisHeading } from "./chooser.js";

const MINUTE_MS = 60_000;
const MOST_STEP_MS = 3_600_000; // the slowest rate that a site can ask for
const BUCKETS = 1000;
const LEAST_DRAG_PX = 6;

export const WIND_SPEED = { name: null, label: "speed of each sample", unit: "m/s" }; // the API takes no quantity for the wind

/**
 * Gets a row for each subject `{ quantity, point, axis }`. Wind with no point is that of the strongest anemometer.
 * `zoom(start, end)` is called after a drag across a chart.
 */
export function historyRows(store, subjects, range, zoom) {
  const query = { start: iso(range[0]), end: iso(range[1]), buckets: BUCKETS };
  const load = async (subject) => {
    const { quantity, point, axis } = subject;
    const answer = await store.get("api/history", { quantity: quantity.name, point, axis, ...query });
    return new HistoryRow(store, subject, answer, range, zoom);
  };
  return Promise.all(subjects.map(load));
}

/** The mean time between rows, gaps apart. Their buckets lie the least number of widths apart, or one more. */
function usualStep(time, width) {
  const steps = time.slice(1).map((at, row) => at - time[row]);
  const least = Math.min(...steps);
  const unbroken = steps.filter((step) => step < least + 1.5 * width);
  return unbroken.reduce((sum, step) => sum + step, 0) / unbroken.length || Infinity;
}

class HistoryRow {
  node = fromTemplate("history-row");
  #find = (selector) => this.node.querySelector(selector);
  chart = new Chart(this.#find("canvas"));

  constructor(store, { quantity, point: asked, axis }, { point, width, time, highest, lowest, hindsight, ...columns }, range, zoom) {
    Object.assign(this, { isWind: quantity === WIND_SPEED, unit: quantity.unit, width, range });
    // Rows slower than the buckets leave some of them empty, which is no gap.
    const usual = usualStep(time, width);
    const step = Math.min(store.traceOf(quantity, point, axis)?.step ?? usual, usual + width, MOST_STEP_MS);
    const middle = (start) => (Math.max(start, range[0]) + Math.min(start + width, range[1])) / 2;
    this.trace = Object.assign(new Trace(), {
      columns: { time: time.map(middle), ...columns },
      step: step > 1.01 * width ? (step + width) / GAP_STEPS : width,
    });

    this.node.dataset.axis = axis;
    const isStrongest = asked === null && highest && store.site.anemometers.length > 1;
    const wind = [element("b", {}, "Wind"), ` at ${point}${isStrongest ? ", the strongest" : ""}`];
    this.#find("h3").append(...(this.isWind ? wind : axisHeading(store.site, axis)));
    setText(this.#find("figcaption"), `${titleOf(quantity)} at ${point}, ${quantity.unit}`);
    if (!highest) this.#find("dl").append(element("dt", {}, "Nothing is stored for this range."));
    if (highest) this.#addPeak("Highest", highest);
    if (lowest && !this.isWind) this.#addPeak("Lowest", lowest);
    if (hindsight.length) this.#find(".caveats").append(caveatTag(revisedSpans(hindsight)));
    this.#listenToDrags(zoom);
  }

  draw() {
    const { low, high, half_width: half } = this.trace.columns;
    const bands = [
      { colour: "band", low: (row) => low[row] - half[row], high: (row) => high[row] + half[row] },
      { colour: "estimate", low: (row) => low[row], high: (row) => high[row] },
    ];
    this.chart.draw({ trace: this.trace, bands, fromZero: this.isWind, describe: this.#describe }, ...this.range);
  }

  #addPeak(label, peak) {
    const interval = peak.interval && element("p", { className: "detail" }, `95 %: ${peak.interval}`);
    const value = element("dd", {}, peakValue(peak, this.unit));
    this.#find("dl").append(element("div", {}, element("dt", {}, `${label}, ${peakTime(peak)}`), value, interval));
    this.#find(".caveats").append(...peak.caveats.map((caveat) => caveatTag(caveat, `${label}: `)));
  }

  /** Gives a bucket's values, and its time no more exactly than it knows that. */
  #describe = (row) => {
    const { time, low, high } = this.trace.columns;
    const values = [...new Set([low[row], high[row]].map((value) => figure(value)))].join(" to ");
    const at = moment(time[row]).slice(0, this.width < MINUTE_MS ? 19 : 16);
    return `${values} ${this.unit}, ${this.width <= 1000 ? "" : "near "}${at}`;
  };

  #listenToDrags(zoom) {
    const [canvas, selection] = [this.#find("canvas"), this.#find(".selection")];
    let from = null;
    canvas.onpointerdown = ({ clientX, pointerId }) => {
      from = clientX;
      canvas.setPointerCapture(pointerId);
    };
    canvas.onpointermove = ({ clientX }) => {
      selection.hidden = from === null;
      selection.style.left = `${Math.min(from, clientX) - canvas.getBoundingClientRect().left}px`;
      selection.style.width = `${Math.abs(clientX - from)}px`;
    };
    canvas.onpointerup = ({ clientX }) => {
      if (from === null || Math.abs(clientX - from) < LEAST_DRAG_PX) return;
      zoom(...[Math.min, Math.max].map((pick) => Math.round(this.chart.timeAt(pick(from, clientX)))));
    };
    canvas.onlostpointercapture = () => {
      from = null;
      selection.hidden = true;
    };
  }
}

/** Says which parts of the range have been estimated again. */
function revisedSpans(spans) {
  const listed = spans.slice(0, 5).map((span) => span.map(minute).join(" to "));
  const more = spans.length > listed.length ? `, and ${spans.length - listed.length} more` : "";
  return { label: "revised in hindsight", meaning: `Estimated again with later samples: ${listed.join(", ")}${more}. The rest is live.` };
}
