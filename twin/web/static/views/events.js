// The alarm history: the latest events, or those of the range that the history shows.

import { refresher } from "../api.js";
import { byId, element, link, setChildren, setText, tableRow } from "../dom.js";
import { iso, moment } from "../formatting.js";

const LIMIT = 200;
const REFRESH_MS = 5000;

/** One line of the alarm history. Its rule links to the alarm's own page. */
export function eventRow(store, { time, level, event, rule, subject, message, operator, alarm_id: id }) {
  const tag = element("span", { className: "tag", tone: ["cleared", "armed"].includes(event) ? "quiet" : level }, level);
  const name = id ? link(store.address("event", { id }), rule) : rule;
  return tableRow([moment(time), tag, event, name, subject, [operator && `By ${operator}.`, message].join(" ").trim()]);
}

export function eventsView(store) {
  const refresh = refresher(REFRESH_MS);

  return {
    async update() {
      const range = store.view === "history" ? store.range : null;
      if (!range && store.view !== "alarms") return;
      const period = range && { start: iso(range[0]), end: iso(range[1]) };
      const answer = await refresh([range, store.alarms], () => store.get("api/events", { limit: LIMIT, ...period }));
      if (!answer) return;
      const events = answer instanceof Error ? null : answer;
      setChildren(byId("events").querySelector("tbody"), events?.reverse() ?? [], (event) => eventRow(store, event));
      const count = events?.length === LIMIT ? `The latest ${LIMIT} events` : events?.length ? "Every event" : "No event";
      setText(byId("events-note"), events ? `${count}${range ? " in this range" : ""}` : "It cannot be read just now");
    },
  };
}
