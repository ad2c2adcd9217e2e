const LAG_MS = 220;
const LONGEST_GLIDE_MS = 30_000;
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

/** Turns data that arrives in bursts, at any speed, into steady motion: two lags in series, never ahead. */
export class Playhead {
  time = -Infinity;
  #lead = -Infinity;

  /** Returns whether it moved. */
  follow(newest, elapsedMs) {
    const before = this.time;
    const behind = newest - this.time;
    if (behind < 1 || behind > LONGEST_GLIDE_MS || stillness.matches) {
      this.time = this.#lead = newest;
    } else {
      const pull = 1 - Math.exp(-elapsedMs / LAG_MS);
      this.#lead += pull * (newest - this.#lead);
      this.time += pull * (this.#lead - this.time);
    }
    return this.time !== before;
  }
}
