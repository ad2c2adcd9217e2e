// The Events view: every storm, earthquake and alarm, each with a link to its own page.

import { refresher } from "../api.js";
import { byId, element, link, setChildren, setText, tableRow } from "../dom.js";
import { duration, moment } from "../formatting.js";
import { byLevel } from "./status.js";

const LIMIT = 200;
const REFRESH_MS = 10_000;

export const incidentName = ({ reasons }) => reasons.join(", ");
export const levelTag = (level) => element("span", { className: "tag", tone: level ?? "quiet" }, level ?? "no alarm");

/** A capture can hold several alarms, such as an earthquake during a storm, and each has a page too. */
function row(store, incident) {
  const { id, time, level, ended, alarms } = incident;
  const lasted = ended === null ? "goes on" : duration(ended - time);
  const name = link(store.address("event", { id }), `${incidentName(incident)} ›`);
  const worstOfEachRule = [...Map.groupBy(alarms.toSorted(byLevel), ({ rule }) => rule).values()].map(([worst]) => worst);
  const line = ({ id, rule, message }) => element("p", {}, alarms.length > 1 && link(store.address("event", { id }), `${rule}: `), message);
  const what = alarms.length ? element("div", {}, ...worstOfEachRule.map(line)) : "Its samples were captured.";
  return tableRow([moment(time), levelTag(level), lasted, name, what]);
}

export function incidentsView(store) {
  const refresh = refresher(REFRESH_MS);

  return {
    async update() {
      if (store.view !== "events") return;
      const answer = await refresh(store.alarms, () => store.get("api/incidents", { limit: LIMIT }));
      if (!answer) return;
      const incidents = answer instanceof Error ? null : answer;
      setChildren(byId("incidents").querySelector("tbody"), incidents ?? [], (incident) => row(store, incident));
      const older = `The latest ${LIMIT}. History lists the alarms of any range`;
      const count = incidents?.length === LIMIT ? older : incidents?.length ? "Every storm, earthquake and alarm" : "There has been none";
      setText(byId("incidents-note"), incidents ? count : "They cannot be read just now");
    },
  };
}
