// Joins the store to the views. A view is an object with `update()`, called when the store or the
// window has changed, and optionally `draw(time)`, called for each frame with the data time to show.

import { Playhead } from "./playhead.js";
import { Store } from "./store.js";
import { pointView } from "./views/point.js";
import { shapeView } from "./views/shape.js";
import { statusView } from "./views/status.js";

const FRAME_MS = 30;

const store = await Store.open();
const views = [statusView, shapeView, pointView].map((view) => view(store));
const playhead = new Playhead();
let changed = true;
let drawnAt = 0;

function update() {
  for (const view of views) view.update();
  changed = true;
}

function frame(now) {
  requestAnimationFrame(frame);
  if (store.newest === null || now - drawnAt < FRAME_MS) return;
  const moved = playhead.follow(store.newest, now - drawnAt);
  if (moved || changed) for (const view of views) view.draw?.(playhead.time);
  changed = false;
  drawnAt = now;
}

store.addEventListener("change", update);
addEventListener("resize", update);
addEventListener("input", update);
update();
store.poll();
requestAnimationFrame(frame);
