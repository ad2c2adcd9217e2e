// Joins the store to the views. A view is an object with `update()`, called when the store or the
// window has changed, and optionally `draw(time)`, called for each frame with the data time to show.

import { failedStatus, get, pause } from "./api.js";
import { byId, showView } from "./dom.js";
import { Playhead } from "./playhead.js";
import { Store } from "./store.js";
import { alarmsView } from "./views/alarms.js";
import { channelsView } from "./views/channels.js";
import { eventsView } from "./views/events.js";
import { fatigueView } from "./views/fatigue.js";
import { historyView } from "./views/history.js";
import { incidentsView } from "./views/incidents.js";
import { pointView } from "./views/point.js";
import { showReference } from "./views/reference.js";
import { sensorsView } from "./views/sensors.js";
import { showSession } from "./views/session.js";
import { shapeView } from "./views/shape.js";
import { showSites } from "./views/sites.js";
import { showStatus, statusView } from "./views/status.js";
import { incidentView } from "./views/incident.js";
import { structureView } from "./views/structure.js";
import { windView } from "./views/wind.js";

const FRAME_MS = 30;
const RETRY_MS = 2000;
const VIEWS = [
  ...[statusView, alarmsView, sensorsView, windView, shapeView, pointView],
  ...[historyView, incidentsView, incidentView, structureView, channelsView, fatigueView, eventsView],
];

/** A plain click on a link to another view of the site does not load the page again. */
function followLinks(store) {
  addEventListener("click", (event) => {
    const link = event.target.closest("a.inside");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    store.go(link);
    scrollTo(0, 0);
  });
}

function showSite(store) {
  const views = VIEWS.map((view) => view(store));
  const playhead = new Playhead();
  let changed = true;
  let drawnAt = 0;

  function update() {
    showView(store.view);
    for (const view of views) view.update();
    changed = true;
  }

  function frame(now) {
    requestAnimationFrame(frame);
    if (store.view !== "live" || store.newest === null || now - drawnAt < FRAME_MS) return;
    const moved = playhead.follow(store.newest, now - drawnAt);
    if (moved || changed) for (const view of views) view.draw?.(playhead.time);
    changed = false;
    drawnAt = now;
  }

  store.addEventListener("change", update);
  addEventListener("resize", update);
  addEventListener("input", update);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
  followLinks(store);
  update();
  store.poll();
  requestAnimationFrame(frame);
}

async function open() {
  const query = new URLSearchParams(location.search);
  if (query.get("view") === "api") return showReference(await get("openapi.json"));
  const [sites, session] = await Promise.all([get("api/sites"), showSession()]);
  const overview = sites.length === 1 ? sites[0] : sites.find(({ name }) => name === query.get("site"));
  if (!overview) return showSites(query.get("site"));
  byId("all-sites").hidden = sites.length === 1;
  return showSite(new Store(await get("api/site", { site: overview.name }), overview, session));
}

// A wall screen has nobody to reload it.
open().catch(async (error) => {
  console.error(error);
  showStatus(failedStatus(error));
  while (!(await get("api/sites").catch(() => null))) await pause(RETRY_MS);
  setTimeout(() => location.reload(), RETRY_MS);
});
