// Plays an event's stored displacements back on the deflected shape. It gets them piece by piece, at their full rate.

import { DeckShape, canDrawShape } from "../deck-shape.js";
import { byId, setText } from "../dom.js";
import { iso, moment } from "../formatting.js";
import { Trace, within } from "../trace.js";

const LEAD_MS = 5000; // of playing time: how far ahead it loads, and how long before the peak it plays from
const LONGEST_ROW_MS = 200; // of playing time; a slower site is played faster
const LONGEST_FRAME_MS = 250;

export class Playback {
  displacements = new Map(); // point -> axis -> Trace
  selected = null;
  #incident = null;
  #time = 0;
  #loaded = null; // [start, end] of what the traces hold
  #isLoading = false;
  #frame = null; // the request for the next frame, while it plays
  #speed = 1;
  #problem = "";

  /** `onTime(time)` is called with each time that is shown. */
  constructor(store, onTime) {
    Object.assign(this, { store, site: store.site, onTime });
    this.shape = canDrawShape(store.site) ? new DeckShape(byId("playback"), this) : null;
    byId("playback-play").onclick = () => (this.#frame ? this.pause() : this.#play());
    byId("playback-peak").onclick = () => this.#seek(this.#peak.time);
    byId("playback-time").oninput = ({ target }) => this.#seek(this.#incident.period[0] + target.valueAsNumber);
  }

  /** Takes an incident, or a later state of the same one. A new one opens on its largest displacement. */
  show(incident) {
    const isNew = incident.id !== this.#incident?.id || !this.#peak;
    this.#incident = incident;
    byId("playback").hidden = !(this.shape && this.#peak);
    if (byId("playback").hidden) return;
    byId("playback-time").max = incident.period[1] - incident.period[0];
    if (!isNew) return;
    this.selected = this.#peak.point;
    this.#seek(this.#peak.time);
  }

  select(point) {
    this.selected = point;
    this.draw();
  }

  pause() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    setText(byId("playback-play"), "Play");
  }

  draw() {
    if (!this.#incident || byId("playback").hidden || !byId("playback").offsetWidth) return;
    const scale = this.shape.fit(Math.abs(this.#peak.value)) ?? "Nothing moved";
    const pace = this.#speed > 1 ? `, and played at ${this.#speed} times its speed` : "";
    setText(byId("playback-scale"), this.#problem || `${scale}${pace}. Grey is at rest; a hollow point has no estimate.`);
    setText(byId("playback-clock"), `${moment(this.#time)} UTC`);
    byId("playback-time").value = this.#time - this.#incident.period[0];
    this.shape.draw(this.#time);
    this.onTime(this.#time);
  }

  get #peak() {
    const displacements = this.#incident?.worst.filter(({ quantity }) => quantity === this.site.quantities[0].name);
    return displacements?.[0]; // the largest comes first
  }

  get #isLoaded() {
    return this.#loaded?.[0] <= this.#time && this.#time <= this.#loaded[1];
  }

  get #isLoadedAhead() {
    return this.#isLoaded && this.#loaded[1] >= Math.min(this.#time + LEAD_MS * this.#speed, this.#incident.period[1]);
  }

  #play() {
    const [start, end] = this.#incident.period;
    if (this.#time === this.#peak.time) this.#seek(Math.max(this.#time - LEAD_MS * this.#speed, start));
    if (this.#time >= end) this.#seek(start);
    setText(byId("playback-play"), "Pause");
    let before = null;
    const advance = (now) => {
      this.#frame = requestAnimationFrame(advance);
      const elapsed = Math.min(now - (before ?? now), LONGEST_FRAME_MS);
      before = now;
      if (this.#isLoaded) this.#seek(Math.min(this.#time + elapsed * this.#speed, this.#loaded[1]));
      if (this.#time >= this.#incident.period[1] || this.#problem) this.pause();
    };
    this.#frame = requestAnimationFrame(advance);
    this.#load();
  }

  #seek(time) {
    this.#time = time;
    this.draw();
    this.#load();
  }

  /** Gets pieces, one at a time, until the traces reach far enough past the time on show. */
  async #load() {
    if (this.#isLoading) return;
    [this.#isLoading, this.#problem] = [true, ""];
    while (this.#peak && !this.#problem && !this.#isLoadedAhead) {
      await this.#loadPiece().catch((error) => (this.#problem = error.message));
      this.draw();
    }
    this.#isLoading = false;
  }

  async #loadPiece() {
    const goesOn = this.#isLoaded;
    // A piece begins a little before the time on show, which may lie between two rows.
    const oldest = Math.floor(this.#time - 2 * LONGEST_ROW_MS * this.#speed);
    const start = goesOn ? this.#loaded[1] : oldest;
    const { end, series } = await this.store.get("api/motion", { start: iso(start), end: iso(this.#incident.period[1]) });
    if (!goesOn) this.displacements.clear();
    for (const { point, axis, step, ...columns } of series) {
      const trace = within(within(this.displacements, point, Map), axis, Trace);
      trace.merge({ columns, oldest: oldest - trace.gap, step: step ?? trace.step });
    }
    const steps = series.map(({ step }) => step).filter(Boolean);
    if (steps.length) this.#speed = Math.max(Math.round(Math.min(...steps) / LONGEST_ROW_MS), 1);
    this.#loaded = [goesOn ? Math.max(this.#loaded[0], oldest) : start, end];
  }
}
