// The verdict at the top, and the table of replicas.
import { byId, html, show, svg } from "./dom.js";
import { bytes, counted, duration } from "./format.js";
import { BEHIND_MS, SELF, labelOf, peakMs } from "./model.js";

const STATES = { behind: "behind", disconnected: "disconnected", syncing: "syncing", ok: "in step" };

// A node that does not know its staleness is not said to be in step.
export function describeState({ state, syncPercent, lagMs }) {
  if (state === "ok" && lagMs < 0) return "following";
  return state === "syncing" && syncPercent !== undefined ? `syncing ${syncPercent}%` : STATES[state];
}

// On a replica it is about the node itself, unless only others are in trouble.
function headline(model) {
  if (model.role === "starting") return ["This node is loading its files"];
  if (model.refusal) return ["This node has ", html("em", {}, "no quorum")];
  const subject = model.worst ?? model.self;
  if (!subject) {
    const count = model.replicas.length;
    if (!count) return ["No replicas"];
    return [count === 1 ? "The replica is " : `All ${count} replicas are `, html("em", {}, "in step")];
  }
  const name = html("span", { class: "name" }, labelOf(subject.name));
  const lag = [html("em", {}, duration(subject.lagMs)), subject.name === SELF ? " stale" : " behind"];
  if (subject.state === "behind") return [name, " is ", ...lag];
  const words = [name, " is ", html("em", {}, describeState(subject))];
  return subject.state === "disconnected" && subject.lagMs > 0 ? [...words, ", ", ...lag] : words;
}

function details(model) {
  const tally = Object.entries(STATES).map(([state, words]) => {
    const count = model.replicas.filter((each) => each.state === state).length;
    return count && html("span", { class: state }, html("i", { class: "dot" }), `${count} ${words}`);
  });
  const highestMs = Math.max(...model.replicas.map((each) => each.lagMs));
  const note = (text) => html("span", {}, text);
  if (model.self) {
    const below = counted(model.replicas.length, "replica");
    return [note(`Follows ${model.primary}`), note(`Staleness ${duration(model.self.lagMs)}`), note(below), ...tally];
  }
  if (!model.replicas.length) return [note("Nothing follows this node.")];
  return model.worst ? tally : [note(`The highest lag is ${duration(highestMs)}.`)];
}

const UNSAVED = "This node cannot write its state file, so it cannot be a voter, and Sentinel will not promote it. " +
  "Its log has the cause. Repair its disk or replace the node.";

export function drawVerdict(model) {
  const verdict = byId("verdict");
  verdict.className = model.refusal ? "refusing" : (model.worst?.state ?? "ok");
  const notice = (tone, text) => html("div", { class: `notice ${tone}`, role: "alert" }, text);
  show(verdict,
    html("h1", {}, headline(model)),
    html("p", {}, details(model)),
    model.refusal && notice("refusing", model.refusal),
    model.isUnsaved && notice("unsaved", UNSAVED));
}

const bar = (share) =>
  svg("svg", { class: "bar", "aria-hidden": true },
    svg("rect", { width: "100%", height: "100%", rx: 3 }),
    svg("rect", { width: `${(100 * Math.min(share, 1)).toFixed(1)}%`, height: "100%", rx: 3 }));

function row(model, replica, fullMs) {
  const detail = (text) => html("td", { class: "number wide" }, text);
  const share = replica.state === "syncing" ? replica.syncPercent / 100 : replica.lagMs / fullMs;
  const classes = `${replica.state}${replica === model.worst ? " worst" : ""}`;
  return html("tr", { class: classes, "data-name": replica.name },
    html("td", { class: "name" }, replica.name, replica.via && html("small", {}, ` via ${replica.via}`)),
    html("td", {}, html("span", { class: "state" }, html("i", { class: "dot" }), describeState(replica))),
    html("td", { class: "number lag" }, duration(replica.lagMs)),
    html("td", { class: "wide" }, bar(share)),
    detail(duration(Math.max(replica.lagMs, peakMs(model, replica.name)))),
    detail(bytes(replica.behindBytes)),
    detail(`${replica.resumes}`),
    detail(`${replica.fullSyncs}`));
}

export function drawTable(model) {
  const fullMs = Math.max(BEHIND_MS, ...model.replicas.map((each) => each.lagMs));
  byId("roll").hidden = !model.replicas.length;
  show(byId("replicas"), model.replicas.map((replica) => row(model, replica, fullMs)));
}
