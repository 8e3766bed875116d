// Who follows whom, as a tree with this node at or just under its root.
import { byId, html, show } from "./dom.js";
import { duration } from "./format.js";
import { SELF } from "./model.js";
import { describeState } from "./replicas.js";

// More siblings than this that are in step and have no replicas become a dot each.
const NAMED_SIBLINGS = 4;

const box = (attributes, name, note) =>
  html("div", attributes,
    html("i", { class: "dot" }), html("span", { class: "name", title: name }, name), html("b", {}, note));

function memberBox(member, name) {
  const note = ["ok", "behind"].includes(member.state) ? duration(member.lagMs) : describeState(member);
  return box({ class: `box ${member.state}`, "data-name": member.name }, name, note);
}

function crowd(replicas) {
  const dots = replicas.map(({ name, lagMs }) =>
    html("i", { class: "dot", "data-name": name, title: `${name} · ${duration(lagMs)}` }));
  return html("li", {}, html("div", { class: "box crowd ok" }, html("span", {}, `${replicas.length} in step`), dots));
}

// Takes each list out of `followers` as it draws it, so that it ends even if the reports form a ring.
function branches(followers, name) {
  const below = followers.get(name);
  if (!followers.delete(name)) return null;
  const isQuiet = (each) => each.state === "ok" && !followers.has(each.name);
  const quiet = below.filter(isQuiet);
  const isCrowded = quiet.length > NAMED_SIBLINGS;
  const named = below.filter((each) => !isCrowded || !isQuiet(each));
  return html("ul", {},
    named.map((each) => html("li", { class: each.state }, memberBox(each, each.name), branches(followers, each.name))),
    isCrowded && crowd(quiet));
}

export function drawTopology(model) {
  const known = new Set(model.replicas.map((each) => each.name));
  const followers = new Map();
  for (const replica of model.replicas) {
    const via = known.has(replica.via) ? replica.via : SELF;
    if (!followers.has(via)) followers.set(via, []);
    followers.get(via).push(replica);
  }
  const below = branches(followers, SELF);
  const root = (name, note, tree) => html("li", {}, box({ class: "box root" }, name, note), tree);
  if (!model.self) return show(byId("topology"), root("This node", model.role, below));
  const self = html("li", { class: model.self.state }, memberBox(model.self, "This node"), below);
  show(byId("topology"), root(model.primary, "upstream", html("ul", {}, self)));
}
