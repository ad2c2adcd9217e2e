// Every indicator, and every channel's ten-minute statistics.

import { refresher } from "../api.js";
import { byId, element, setMessage } from "../dom.js";
import { minute } from "../formatting.js";
import { Tiles, tile, traceOf } from "../tile.js";

const REFRESH_MS = 60_000;
const DAYS = { "1 day": 1, "1 week": 7, "30 days": 30 };

const short = (value) => String(Number(value.toPrecision(5))).replace("-", "−");

function seriesTile({ label, unit, is_channel, latest, latest_time, time, value, low, high }, { start, end, width }) {
  const drawing = {
    trace: traceOf(time, width),
    describe: (row) => `${short(value[row])} (${short(low[row])} to ${short(high[row])}) ${unit}, ${minute(time[row])}`,
    bands: [{ colour: "band", low: (row) => low[row], high: (row) => high[row] }],
    lines: [{ colour: "estimate", width: time.length > 20 ? 1.6 : 4, value: (row) => value[row] }],
  };
  if (latest === null) return tile(label, "—", "No value in this range", drawing, [start, end]);
  const detail = `${is_channel ? "Mean of the ten minutes from" : "At"} ${minute(latest_time)} UTC`;
  return tile(label, `${latest} ${unit}`, detail, drawing, [start, end]);
}

export function channelsView(store) {
  const [tiles, refresh] = [new Tiles(), refresher(REFRESH_MS)];
  let range = "1 day";

  function show(answer) {
    const all = [];
    const cards = [...Map.groupBy(answer.series, ({ heading }) => heading)].map(([heading, members]) => {
      const own = members.map((series) => seriesTile(series, answer));
      all.push(...own);
      const band = members[0].is_channel ? "The mean, and the range of the readings" : "With the 95 % band";
      const title = element("div", { className: "heading" }, element("h2", {}, heading), element("p", {}, band));
      return element("section", { className: "card" }, title, element("div", { className: "tiles" }, ...own.map(({ node }) => node)));
    });
    byId("channel-groups").replaceChildren(...cards);
    tiles.replace(all);
  }

  async function update() {
    tiles.draw(store.view === "channels");
    if (store.view !== "channels") return;
    for (const button of byId("channel-ranges").children) button.ariaPressed = String(button.textContent === range);
    const answer = await refresh(range, () => store.get("api/channels", { days: DAYS[range] }));
    if (!answer) return;
    setMessage(byId("channels-problem"), answer instanceof Error ? answer.message : "");
    if (!(answer instanceof Error)) show(answer);
    tiles.draw();
  }

  function choose(label) {
    range = label;
    update();
  }

  byId("channel-ranges").append(...Object.keys(DAYS).map((label) => element("button", { onclick: () => choose(label) }, label)));
  return { update };
}
