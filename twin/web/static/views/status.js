// The header: which site, what time, and whether the numbers below are current.

import { byId, setText } from "../dom.js";
import { duration, moment } from "../scales.js";

const OLD = "The values below are not current.";
const WORDS = {
  waiting: () => ["Waiting for data", ""],
  live: () => ["Live", ""],
  stale: ({ silent }) => ["Stale", `No estimate has arrived for ${duration(silent)}. ${OLD}`],
  lost: () => ["No connection", `The monitor does not answer. ${OLD}`],
  ended: ({ summary }) => ["Record ended", summary],
};

export function statusView(store) {
  document.title = `${store.site.name} · bridgetwin`;
  setText(byId("site-name"), store.site.name);
  byId("simulated").hidden = !store.site.simulated;

  return {
    update() {
      const { status, score, newest } = store;
      const [label, notice] = WORDS[status.state](status);
      document.body.dataset.state = status.state;
      setText(byId("state"), label);
      setText(byId("notice"), notice);
      byId("notice").hidden = !notice;
      setText(byId("clock"), newest === null ? "" : `${moment(newest)} UTC`);
      byId("score").hidden = !score;
      if (score) {
        const figures = `RMSE ${score.rmse} mm, ${score.coverage} within the band`;
        setText(byId("score"), `Against the simulated truth, all points so far: ${figures}`);
      }
    },
  };
}
