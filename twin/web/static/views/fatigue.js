// Each detail's fatigue, and the heaviest and the latest crossings.

import { refresher } from "../api.js";
import { byId, element, setChildren, setMessage, tableRow } from "../dom.js";

const REFRESH_MS = 10_000;
const NOTHING = "Nothing yet. Fatigue needs a [[detail]] in the site file, and crossings need strain gauges.";

function card({ title, note, headings, rows }) {
  const head = element("thead", {}, element("tr", {}, ...headings.map((text) => element("th", {}, text))));
  const table = element("table", { className: "log" }, head, element("tbody", {}, ...rows.map(tableRow)));
  const heading = element("div", { className: "heading" }, element("h2", {}, title), element("p", {}, note));
  return element("section", { className: "card" }, heading, table);
}

export function fatigueView(store) {
  const refresh = refresher(REFRESH_MS);

  return {
    async update() {
      if (store.view !== "fatigue") return;
      const tables = await refresh(null, () => store.get("api/fatigue"));
      if (!tables) return;
      setMessage(byId("fatigue-message"), tables instanceof Error ? tables.message : tables.length ? "" : NOTHING);
      if (!(tables instanceof Error)) setChildren(byId("fatigue-tables"), tables, card);
    },
  };
}
