// The alarms that stand or still wait to be seen, with what an operator can do about them, and the rules that cannot raise one.

import { byId, element, link, setChildren, setMessage, setText } from "../dom.js";
import { counted, when } from "../formatting.js";
import { allClear } from "./status.js";

/** The rank of a card: what nobody has seen comes first. The server's order decides among equals. */
const rank = ({ acknowledged, shelved_until: until }) => (until === null ? Number(acknowledged) : 2);

export function alarmsView(store) {
  const mayAct = store.session.rights.includes("act");
  let unseen = []; // the event ids of the alarms that wait for an answer
  const [operator, dialog] = [byId("operator"), byId("shelving")];
  operator.hidden = store.session.verified;
  operator.value = store.session.name || (localStorage.getItem("operator") ?? "");
  operator.addEventListener("input", () => localStorage.setItem("operator", operator.value));
  byId("shelf-cancel").addEventListener("click", () => dialog.close());

  // The id is of the alarm as it was shown, so that a click never answers for something worse.
  async function act(action, { rule, event_id }, more) {
    if (action === "acknowledge" && !store.session.verified && !operator.value.trim()) {
      operator.focus();
      return setMessage(byId("action-problem"), `Enter your name to acknowledge ${rule}.`);
    }
    const failure = await store.act({ action, rule, event_id, operator: operator.value, ...more }).catch((error) => error);
    setMessage(byId("action-problem"), failure ? `Could not ${action} ${rule}. ${failure.message}` : "");
  }

  function askHowLong(alarm) {
    setText(dialog.querySelector("h2"), `Shelve ${alarm.rule}`);
    byId("shelf-note").value = "";
    dialog.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      dialog.close();
      act("shelve", alarm, { duration_s: Number(byId("shelf-duration").value), note: byId("shelf-note").value });
    };
    dialog.showModal();
  }

  function card(alarm) {
    const shelved = alarm.shelved_until !== null;
    const button = (label, onclick, className = "") => element("button", { onclick, className }, label);
    const buttons = shelved
      ? [button("Unshelve", () => act("unshelve", alarm))]
      : [!alarm.acknowledged && button("Acknowledge", () => act("acknowledge", alarm), "primary"), !alarm.cleared && button("Shelve", () => askHowLong(alarm))];
    return element(
      "li",
      { className: `alarm ${shelved ? "shelved" : alarm.acknowledged ? "acknowledged" : ""} ${alarm.cleared ? "cleared" : ""}`, tone: alarm.level },
      element("h3", {}, element("span", {}, alarm.cleared ? `${alarm.level}, cleared` : alarm.level), link(alarm.address, element("b", {}, alarm.rule), `${alarm.subject && ` ${alarm.subject}`} ›`)),
      element("p", { className: "message" }, alarm.message),
      alarm.stale && element("p", { className: "message" }, element("b", {}, "Its data is missing, so it cannot clear.")),
      element("p", { className: "detail" }, alarm.timeline),
      mayAct && element("div", { className: "buttons" }, ...buttons),
    );
  }

  function timeline({ raised, cleared, acknowledged, acknowledged_by: by, shelved_until: until, shelved_by, shelf_message }) {
    const steps = [cleared ? `From ${when(raised, store.newest)} to ${when(cleared, store.newest)}` : `Since ${when(raised, store.newest)}`];
    if (acknowledged) steps.push(by ? `acknowledged by ${by}` : "acknowledged");
    else if (cleared && until === null) steps.push("not yet acknowledged");
    if (until !== null) steps.push(`shelved until ${when(until, store.newest)}${shelved_by && ` by ${shelved_by}`}`);
    return `${steps.join(", ")}. ${shelf_message}`.trim();
  }

  return {
    update() {
      const cards = store.alarms
        .toSorted((a, b) => rank(a) - rank(b))
        .map((alarm) => ({ ...alarm, timeline: timeline(alarm), address: store.address("event", { id: alarm.alarm_id }).href }));
      setChildren(byId("alarm-list"), cards, card);
      const before = unseen;
      unseen = cards.filter((alarm) => !rank(alarm)).map((alarm) => alarm.event_id);
      const newest = byId("alarm-list").children[unseen.findIndex((id) => !before.includes(id))];
      if (newest) byId("alarm-list").scrollTop = newest.offsetTop + newest.offsetHeight > byId("alarm-list").clientHeight ? newest.offsetTop : 0;
      setMessage(byId("no-alarms"), store.alarms.length ? "" : allClear(store.status));

      const unarmed = Object.entries(store.unarmed);
      byId("unarmed").hidden = !unarmed.length;
      setText(byId("unarmed").querySelector("summary"), `${counted(unarmed.length, "rule")} not armed`);
      setChildren(byId("unarmed").querySelector("ul"), unarmed, ([rule, reason]) => element("li", {}, element("b", {}, rule), ` ${reason}`));
    },
  };
}
