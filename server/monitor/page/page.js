// Asks the node for its figures twice a second, and draws them, or says that it cannot.
import { byId, html, show } from "./dom.js";
import { drawFigures } from "./figures.js";
import { timeOfDay } from "./format.js";
import { drawGraph } from "./graph.js";
import { readModel } from "./model.js";
import { drawTable, drawVerdict } from "./replicas.js";
import { drawTopology } from "./topology.js";

const PERIOD_MS = 500;
const PATIENCE_MS = 2000;
const HISTORY_PATIENCE_MS = 8000;
const LONGEST_GAP_MS = 3000; // well within the seconds that lag/recent covers

let model = null;
let pointer = {};

async function ask(path, patienceMs, earlier) {
  const askedAtUnixMs = Date.now();
  const response = await fetch(path, { signal: AbortSignal.timeout(patienceMs) });
  if (!response.ok) throw new Error(`the answer was HTTP ${response.status}`);
  return { ...readModel(await response.text(), earlier), askedAtUnixMs };
}

// The whole history is needed only at first, after a gap, and when the node has restarted.
async function fetchModel(earlier) {
  const fresh = await ask("lag/recent", PATIENCE_MS, earlier);
  const followsOn = fresh.runId === earlier?.runId && fresh.nowMs - earlier.nowMs < LONGEST_GAP_MS;
  return followsOn ? fresh : ask("lag", HISTORY_PATIENCE_MS, null);
}

function draw() {
  show(byId("identity"),
    html("span", { id: "role" }, model.role),
    html("span", { class: "name" }, `${location.hostname} · port ${model.port}`),
    model.term && html("span", { class: "wide" }, `term ${model.term}`));
  byId("updated").dateTime = new Date(model.askedAtUnixMs).toISOString();
  byId("updated").textContent = timeOfDay(model.askedAtUnixMs);
  document.querySelector("main").hidden = false;
  drawVerdict(model);
  drawTopology(model);
  drawFigures(model);
  drawTable(model);
  drawGraph(model, pointer);
  document.title = `${document.querySelector("h1").textContent} · Lapse`;
}

function describeLoss(error) {
  const causes = { TimeoutError: "no answer came in time", TypeError: "it cannot be reached" };
  const age = model && Math.round((Date.now() - model.askedAtUnixMs) / 1000);
  const shown = model ? ` What you see is from ${timeOfDay(model.askedAtUnixMs)}, ${age} s ago.` : "";
  byId("lost-detail").textContent = `Still trying: ${causes[error.name] ?? error.message}.${shown}`;
  document.title = "Lost contact · Lapse";
}

async function poll() {
  const fresh = await fetchModel(model).catch(describeLoss);
  setTimeout(poll, PERIOD_MS);
  byId("lost").hidden = Boolean(fresh);
  document.body.classList.toggle("lost", !fresh);
  if (!fresh) return;
  model = fresh;
  draw();
}

function point(event) {
  const plot = event.target.closest("#plot");
  const name = plot ? undefined : event.target.closest("[data-name]")?.dataset.name;
  const x = plot ? event.clientX - plot.getBoundingClientRect().left : undefined;
  if (name === pointer.name && x === pointer.x) return;
  pointer = { name, x };
  if (model) drawGraph(model, pointer);
}

for (const type of ["pointermove", "pointerdown"]) document.documentElement.addEventListener(type, point);
document.documentElement.addEventListener("mouseleave", point);
for (const type of ["resize", "hashchange"]) addEventListener(type, () => model && drawGraph(model, pointer));
poll();
