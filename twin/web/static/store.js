import { Trace } from "./trace.js";

const POLL_MS = 200;
const IDLE_POLL_MS = 1000;
const TIMEOUT_MS = 4000;

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

/** The page's copy of the feed, and the only thing that talks to the server. Fires "change". */
export class Store extends EventTarget {
  points = new Map(); // point -> Map of axis -> Trace
  selected = new URLSearchParams(location.search).get("point");
  status = { state: "waiting" };
  newest = null;
  score = null;
  #revision = 0;
  #charted = null; // the point that our traces hold in detail
  #wake = () => {};

  static async open() {
    return Object.assign(new Store(), { site: await get("api/site") });
  }

  get traces() {
    return [...this.points.values()].flatMap((axes) => [...axes.values()]);
  }

  select(point) {
    this.selected = point;
    history.replaceState(null, "", `?${new URLSearchParams({ point })}`);
    this.dispatchEvent(new Event("change"));
    this.#wake();
  }

  async poll() {
    for (;;) {
      const point = this.selected;
      const query = new URLSearchParams({ since: point === this.#charted ? this.#revision : 0 });
      if (point !== null) query.set("point", point);
      const update = await get(`api/update?${query}`).catch(() => null);
      if (update) this.#apply(update, point);
      else if (this.status.state !== "ended") this.status = { state: "lost" };
      this.dispatchEvent(new Event("change"));
      if (update && this.selected !== point) continue;
      await new Promise((resolve) => {
        this.#wake = resolve;
        setTimeout(resolve, ["ended", "lost"].includes(this.status.state) ? IDLE_POLL_MS : POLL_MS);
      });
    }
  }

  #apply({ feed, revision, series, ...facts }, point) {
    if (feed !== this.site.feed) return location.reload();
    if (point !== this.#charted) this.points.clear();
    [this.#revision, this.#charted] = [revision, point];
    Object.assign(this, facts);
    for (const entry of series) {
      if (!this.points.has(entry.point)) this.points.set(entry.point, new Map());
      const axes = this.points.get(entry.point);
      if (!axes.has(entry.axis)) axes.set(entry.axis, new Trace());
      axes.get(entry.axis).merge(entry);
    }
    if (series.length && !this.points.has(this.selected)) this.selected = this.#mostCentralPoint();
  }

  #mostCentralPoint() {
    const placed = this.site.positions.filter(({ point }) => this.points.has(point));
    const middle = placed.reduce((sum, { at }) => sum + at[0], 0) / placed.length;
    placed.sort((a, b) => Math.abs(a.at[0] - middle) - Math.abs(b.at[0] - middle));
    return placed[0]?.point ?? this.points.keys().next().value;
  }
}
