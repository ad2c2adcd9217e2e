export const GAP_STEPS = 1.5;

/** The entry of a map, which is made if it is missing. */
export const within = (map, key, Kind) => map.get(key) ?? map.set(key, new Kind()).get(key);

/** One series' rows, as columns. Values are in display units, times are ms UTC, and a missing value is null. */
export class Trace {
  columns = { time: [] };

  /** Takes the server's entry, whose rows replace ours from their first time on. */
  merge({ columns, oldest, ...facts }) {
    Object.assign(this, facts);
    const start = this.indexAt(oldest);
    const stop = this.indexAt(columns.time[0] ?? Infinity);
    const merged = Object.entries(columns).map(([name, fresh]) => [
      name,
      (this.columns[name] ?? []).slice(start, stop).concat(fresh),
    ]);
    this.columns = Object.fromEntries(merged);
  }

  /** Rows further apart than this are never joined. */
  get gap() {
    return GAP_STEPS * (this.step ?? 0);
  }

  /** The first row at or after a time. */
  indexAt(time) {
    let [low, high] = [0, this.columns.time.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.columns.time[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The row nearest to a time, or null if none is within `reach` of it. */
  nearestRow(at, reach) {
    const next = this.indexAt(at);
    const distance = (row) => Math.abs(this.columns.time[row] - at);
    const rows = [next - 1, next].filter((row) => distance(row) <= reach);
    return rows.sort((a, b) => distance(a) - distance(b))[0] ?? null;
  }

  valueAt(at) {
    const { time, value } = this.columns;
    const next = this.indexAt(at);
    if (time[next] === at) return value[next];
    const last = next - 1;
    if (last < 0 || value[last] === null || at - time[last] > this.gap) return null;
    if (next === time.length || value[next] === null || time[next] - time[last] > this.gap) return value[last];
    return value[last] + ((value[next] - value[last]) * (at - time[last])) / (time[next] - time[last]);
  }
}
