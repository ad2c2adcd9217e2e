// One event's own page: what happened, its worst values, the deck's motion, its charts, and who did what.

import { byId, caveatTag, element, setChildren, setMessage, setText } from "../dom.js";
import { duration, loadAlone, moment, peakTime, peakValue, when } from "../formatting.js";
import { downloadLinks } from "./downloads.js";
import { eventRow } from "./events.js";
import { WIND_SPEED, historyRows } from "./history-row.js";
import { incidentName, levelTag } from "./incidents.js";
import { Playback } from "./playback.js";

const REFRESH_MS = 15_000; // while more may happen

function periodInWords({ time, ended, period }) {
  const course = ended === null ? "It goes on." : `It lasted ${duration(ended - time)}.`;
  const data = period ? `The values are those from ${when(period[0], time)} to ${when(period[1], time)}.` : "No estimate of its time is stored.";
  return `Detected at ${moment(time)} UTC. ${course} ${data}`;
}

function alarmItem({ rule, level, subject, message, raised, cleared }) {
  const course = `Raised at ${moment(raised)}, ${cleared === null ? "and it still stands" : `cleared at ${when(cleared, raised)}`}.`;
  return element("li", {}, levelTag(level), element("b", {}, rule), ` ${subject}: ${message} `, element("span", { className: "detail" }, course));
}

export function incidentView(store) {
  const setDownloads = downloadLinks(byId("incident-downloads"), store);
  const quantityOf = (peak) => store.site.quantities.find(({ name }) => name === peak.quantity) ?? WIND_SPEED;
  let [asked, shownId, isLoading, isComplete, rows] = [null, null, false, false, []];
  const playback = new Playback(store, (time) => rows.forEach(({ chart }) => chart.markTime(time)));

  function peakTile(peak) {
    const quantity = quantityOf(peak);
    const direction = store.site.axes[peak.axis] ?? `in ${peak.axis}`;
    const heading = quantity === WIND_SPEED ? ["Highest wind speed", "in a single sample"] : [`Largest ${quantity.label}`, direction];
    return element(
      "div",
      {},
      element("h3", {}, element("b", {}, heading[0]), `, ${heading[1]}`),
      element("p", { className: "value" }, peakValue(peak, quantity.unit)),
      peak.interval && element("p", { className: "detail" }, `95 % interval ${peak.interval} ${quantity.unit}`),
      element("p", { className: "load" }, loadAlone(peak)),
      element("p", { className: "detail" }, `${peak.point}, ${peakTime(peak)}`),
      element("p", { className: "caveats" }, ...peak.caveats.map((caveat) => caveatTag(caveat))),
    );
  }

  function show(incident) {
    const { id, worst, period } = incident;
    byId("incident-title").replaceChildren(incidentName(incident), levelTag(incident.level));
    setText(byId("incident-period"), periodInWords(incident));
    setChildren(byId("incident-alarms"), incident.alarms, alarmItem);
    setChildren(byId("incident-worst"), worst, peakTile);
    setChildren(byId("incident-events").querySelector("tbody"), incident.events, (event) => eventRow(store, event));
    setDownloads({ id });
    byId("incident-downloads").hidden = !period;
    byId("incident-events").hidden = !incident.events.length;
    byId("incident-charts").hidden = !worst.length;
    byId("incident").hidden = false;
    playback.show(incident);
  }

  async function load(id) {
    const incident = await store.get("api/incident", { id });
    if (id !== store.incidentId) return;
    show(incident);
    const [{ point, quantity } = {}] = incident.worst;
    const inHistory = (range) => store.address("history", { point, quantity: quantity ?? undefined, range });
    byId("incident-history").href = inHistory(incident.period);
    const subjects = incident.worst.map((peak) => ({ ...peak, quantity: quantityOf(peak) }));
    const loaded = incident.period ? await historyRows(store, subjects, incident.period, (...range) => store.go(inHistory(range))) : [];
    if (id !== store.incidentId) return;
    [rows, isComplete] = [loaded, incident.is_complete];
    byId("incident-rows").replaceChildren(...rows.map(({ node }) => node));
  }

  async function refresh(id) {
    isLoading = true;
    const failure = await load(id).catch((error) => error);
    isLoading = false;
    if (id === store.incidentId) setMessage(byId("incident-problem"), failure?.message ?? "");
    store.changed();
  }

  return {
    update() {
      if (store.view !== "event") return playback.pause();
      if (store.incidentId !== shownId) {
        [shownId, isComplete, rows] = [store.incidentId, false, []];
        playback.pause();
        byId("incident").hidden = true;
        byId("incident-rows").replaceChildren();
      }
      const key = JSON.stringify([shownId, store.alarms]);
      const isDue = key !== asked?.key || (!isComplete && Date.now() - asked.at > REFRESH_MS);
      if (isDue && !isLoading) {
        asked = { key, at: Date.now() };
        refresh(shownId);
      }
      for (const row of rows) row.draw();
      playback.draw();
    },
  };
}
