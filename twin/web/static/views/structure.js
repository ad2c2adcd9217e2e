// Frequencies, FE parameters and versions over the site's whole life.

import { refresher } from "../api.js";
import { byId, setChildren, setMessage, setText, tableRow } from "../dom.js";
import { duration, figure, minute, moment } from "../formatting.js";
import { DAY_MS } from "../scales.js";
import { Tiles, tile, traceOf } from "../tile.js";

const REFRESH_MS = 30_000;


function frequencyTiles({ time, width, temperature, modes, alarm, not_judged }) {
  const remark = (row) => (not_judged.includes(row) ? ", not judged" : "");
  const margin = Math.max(width, (time.at(-1) - time[0]) / 100);
  const [trace, range] = [traceOf(time, width), [time[0] - margin, time.at(-1) + margin]];
  const tiles = modes.map(({ kind, reference_hz, is_in_baseline, measured, corrected, half_width }) => {
    const edge = (side) => (row) => (corrected[row] === null ? null : corrected[row] + side * half_width[row]);
    const change = (row) => `${corrected[row] > 0 ? "+" : ""}${figure(corrected[row], 2)} ± ${figure(half_width[row], 2)} %`;
    const hertz = (row) => `${(reference_hz * (1 + corrected[row] / 100)).toPrecision(4)} Hz`;
    const last = corrected.findLastIndex((value) => value !== null);
    const reference = `${is_in_baseline ? "Baseline" : "No baseline; median"} ${reference_hz.toPrecision(4)} Hz`;
    const drawing = {
      trace,
      describe: (row) => (corrected[row] === null ? null : `${hertz(row)}, ${change(row)}, ${minute(time[row])}${remark(row)}`),
      reaching: [-1, 1], // so that scatter does not look like a change
      bands: [{ colour: "band", low: edge(-1), high: edge(1) }],
      lines: [
        { colour: "outline", width: time.length > 20 ? 1 : 3, value: (row) => measured[row] },
        { colour: "estimate", width: time.length > 20 ? 1.6 : 4, value: (row) => corrected[row] },
      ],
      marked: (row) => alarm && time[row] + width / 2 > alarm.onset,
    };
    const detail = last === time.length - 1 ? reference : `${reference}. Last found ${minute(time[last])}`;
    return tile(`${hertz(last)} ${kind}`, change(last), detail, drawing, range);
  });
  const last = temperature.findLastIndex((value) => value !== null);
  if (last >= 0) {
    const lines = [{ colour: "truth", width: time.length > 20 ? 1.2 : 4, value: (row) => temperature[row] }];
    const describe = (row) => (temperature[row] === null ? null : `${figure(temperature[row])} °C, ${minute(time[row])}`);
    tiles.push(tile("Temperature", `${figure(temperature[last])} °C`, minute(time[last]), { trace, lines, describe }, range));
  }
  return tiles;
}

function parameterTiles({ switches, parameters }) {
  const since = switches.map(([time]) => time);
  const end = Math.max(Date.now(), since.at(-1) + Math.max((since.at(-1) - since[0]) / 10, DAY_MS / 24));
  const trace = traceOf(since.flatMap((time, index) => [time, since[index + 1] ?? end]), Infinity);
  return parameters.map(({ name, factor }) => {
    const lines = [{ colour: "estimate", width: 2, value: (row) => factor[row >> 1] }];
    const describe = (row) => `× ${figure(factor[row >> 1], 3)} from ${minute(since[row >> 1])}`;
    return tile(name, `× ${figure(factor.at(-1), 3)}`, "", { trace, lines, describe, reaching: [0.98, 1.02] }, [since[0], end]);
  });
}

const logRow = ({ time, what, person, detail }) => tableRow([time && moment(time), what, person, detail]);

export function structureView(store) {
  const [tiles, refresh] = [new Tiles(), refresher(REFRESH_MS)];

  function show(answer) {
    const [frequencies, parameters] = [frequencyTiles(answer), parameterTiles(answer)];
    byId("frequency-tiles").replaceChildren(...frequencies.map(({ node }) => node));
    byId("parameter-tiles").replaceChildren(...parameters.map(({ node }) => node));
    tiles.replace([...frequencies, ...parameters]);
    byId("no-frequencies").hidden = answer.modes.length > 0;
    byId("frequency-legend").hidden = !answer.modes.length;
    byId("no-parameters").hidden = parameters.length > 0;
    const note = answer.newest && `Corrected values, in steps of ${duration(answer.width)}. The latest is of ${minute(answer.newest)} UTC`;
    setText(byId("frequencies-note"), note ?? "");
    const learning = answer.learning_since && `Since ${minute(answer.learning_since)} UTC there is frost, or weather unlike any before. It is learned from and not judged, so only a large change would be reported.`;
    setMessage(byId("frequencies-learning"), learning ?? "");
    setChildren(byId("versions").querySelector("tbody"), answer.log, logRow);
  }

  return {
    async update() {
      tiles.draw(store.view === "structure");
      if (store.view !== "structure") return;
      const answer = await refresh(store.alarms.map(({ event_id }) => event_id), () => store.get("api/structure"));
      if (!answer) return;
      setMessage(byId("structure-problem"), answer instanceof Error ? answer.message : (answer.alarm?.message ?? ""));
      if (!(answer instanceof Error)) show(answer);
      tiles.draw();
    },
  };
}
