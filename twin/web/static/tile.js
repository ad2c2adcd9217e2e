import { Chart } from "./chart.js";
import { element } from "./dom.js";
import { Trace } from "./trace.js";

/** A small chart under a title, its latest value and a line of detail. `drawing` is as `Chart.draw` takes it. */
export function tile(title, latest, detail, drawing, [start, end]) {
  const canvas = element("canvas", { role: "img", ariaLabel: title });
  const caption = element("figcaption", {}, element("b", {}, title), element("span", {}, latest), element("i", {}, detail));
  const node = element("figure", { className: "chart" }, caption, canvas);
  const chart = new Chart(canvas);
  return { node, draw: () => chart.draw(drawing, start, end) };
}

export const traceOf = (time, step) => Object.assign(new Trace(), { columns: { time }, step });

/** The tiles of one view. They are drawn again only when the window's width or its colours have changed. */
export class Tiles {
  #tiles = [];
  #drawn = null;

  replace(tiles) {
    [this.#tiles, this.#drawn] = [tiles, null];
  }

  /** A canvas that is hidden has no size, so it is drawn when it is next shown. */
  draw(isShown = true) {
    const appearance = isShown ? `${innerWidth} ${matchMedia("(prefers-color-scheme: dark)").matches}` : null;
    if (isShown && appearance !== this.#drawn) for (const { draw } of this.#tiles) draw();
    this.#drawn = appearance;
  }
}
