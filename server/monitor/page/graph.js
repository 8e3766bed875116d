// The graph of lag over time, and the readout under the pointer.
import { byId, html, show, svg } from "./dom.js";
import { duration, shortened, timeOfDay } from "./format.js";
import { BEHIND_MS, WINDOW_S, labelOf, peakMs, secondOf } from "./model.js";

const MARGIN = { top: 28, right: 10, bottom: 24, left: 48 };
const LEVELS = [
  [0, "0"], [10, "10 ms"], [100, "100 ms"], [1000, "1 s"], [10_000, "10 s"], [60_000, "1 min"], [600_000, "10 min"],
  [3_600_000, "1 h"],
];
const MARKS = { promoted: "Promoted", demoted: "Demoted", failover: "Failover" };
const MARK_WIDTH = 68;
const LETTER_WIDTH = 7.5;
const READOUT_ROWS = 5;

// Logarithmic, but with a zero, and with little room for the first few milliseconds.
const stretch = (ms) => Math.log1p(ms / 8);

function makeScale(model) {
  const { width, height } = byId("plot").getBoundingClientRect();
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const peaks = [...model.lags.keys()].map((name) => peakMs(model, name));
  const highestMs = Math.max(1000, ...peaks, ...model.members.map((each) => each.lagMs)) * 1.8;
  const pixelsPerMs = (right - left) / (WINDOW_S * 1000);
  return {
    left, right, top, bottom, highestMs,
    x: (ms) => Math.max(left, right - Math.max(0, model.nowMs - ms) * pixelsPerMs),
    y: (lagMs) => bottom - ((bottom - top) * stretch(lagMs)) / stretch(highestMs),
    msAt: (x) => model.nowMs - (right - x) / pixelsPerMs,
  };
}

function axes(model, { left, right, bottom, highestMs, x, y }) {
  const levels = LEVELS.filter(([ms]) => ms < highestMs).flatMap(([ms, text]) => [
    svg("line", { x1: left, x2: right, y1: y(ms), y2: y(ms) }),
    svg("text", { x: left - 8, y: y(ms) + 4, "text-anchor": "end" }, text),
  ]);
  const minutes = Array.from({ length: WINDOW_S / 60 }, (_, ago) => {
    const place = { x: x(model.nowMs - ago * 60_000), y: bottom + 18, "text-anchor": ago ? "middle" : "end" };
    return svg("text", place, ago ? `−${ago} min` : "now");
  });
  return svg("g", { class: "axes" }, levels, minutes);
}

// The seconds in which the node itself took no samples: it was frozen, or in a long script.
function stalls(model, { top, bottom, x }) {
  const times = [...model.figures.values()].map((each) => each.ms);
  const bands = times.slice(1).map((ms, i) => {
    if (secondOf(ms) - secondOf(times[i]) < 2) return null;
    const place = { x: x(times[i]), width: x(ms) - x(times[i]), y: top, height: bottom - top };
    return svg("rect", { class: "stall", ...place });
  });
  return svg("g", {}, bands);
}

function marks(model, { left, right, top, bottom, x }) {
  let freeUpTo = Infinity;
  const drawn = model.marks.toReversed().map(({ ms, kind }) => {
    const middle = Math.min(Math.max(x(ms), left + MARK_WIDTH / 2), right - MARK_WIDTH / 2);
    const hasRoom = middle + MARK_WIDTH / 2 < freeUpTo;
    if (hasRoom) freeUpTo = middle - MARK_WIDTH / 2;
    return svg("g", { class: "mark" },
      svg("line", { x1: x(ms), x2: x(ms), y1: top - 8, y2: bottom }),
      hasRoom && svg("rect", { x: middle - MARK_WIDTH / 2, y: top - 26, width: MARK_WIDTH, height: 18, rx: 9 }),
      hasRoom && svg("text", { x: middle, y: top - 13 }, MARKS[kind]));
  });
  return svg("g", {}, drawn);
}

// The unbroken stretches of a line, as points. A second's sample stands at its end.
function stretches(lags, { x, y }) {
  const all = [];
  for (const [second, lagMs] of lags) {
    if (!lags.has(second - 1)) all.push([]);
    all.at(-1).push([x((second + 1) * 1000).toFixed(1), y(lagMs).toFixed(1)]);
  }
  return all;
}

const outline = (points) => `M${points.join(" ")}h0`;

function line(model, scale, name, classes) {
  const d = stretches(model.lags.get(name), scale).map(outline).join("");
  return svg("path", { class: `line ${classes}`, "data-name": name, d });
}

// The one line that stands out, with its area and a label: at its end while it is in trouble, and else at its peak.
function highlight(model, scale, name) {
  const lags = model.lags.get(name);
  const trouble = model.members.find((each) => each.name === name && each.state !== "ok");
  const lagMs = trouble ? trouble.lagMs : peakMs(model, name);
  const atMs = trouble ? model.nowMs : ([...lags].findLast(([, each]) => each === lagMs)[0] + 1) * 1000;
  const [x, y] = [scale.x(atMs), scale.y(Math.max(lagMs, 0))];
  const area = stretches(lags, scale).map((points) => `${outline(points)}V${scale.bottom}H${points[0][0]}Z`);
  const shortName = shortened(labelOf(name), scale.right < 500 ? 16 : 40);
  const label = `${shortName} · ${trouble ? "" : "peak "}${duration(lagMs)}`;
  const isLeft = x > (scale.left + scale.right) / 2;
  const width = label.length * LETTER_WIDTH;
  const labelX = isLeft ? Math.max(x - 9, width) : Math.min(x + 9, scale.right - width);
  return svg("g", { class: `highlight ${trouble?.state ?? "past"}` },
    svg("path", { class: "area", d: area.join("") }),
    line(model, scale, name, ""),
    svg("circle", { cx: x, cy: y, r: 4 }),
    svg("text", { x: labelX, y: y - 7, "text-anchor": isLeft ? "end" : "start" }, label));
}

// The worst now or, if all is well, the replica that was furthest behind, or else the node itself.
function mostTelling(model) {
  if (model.worst) return model.worst.name;
  const peaks = [...model.lags.keys()].map((name) => [name, peakMs(model, name)]);
  const [name, ms] = peaks.sort((one, other) => other[1] - one[1])[0] ?? [];
  return ms >= BEHIND_MS ? name : model.self?.name;
}

function readout(model, scale, pointerX) {
  const box = byId("readout");
  box.hidden = !(pointerX >= scale.left && pointerX <= scale.right);
  if (box.hidden) return null;
  const ms = scale.msAt(pointerX);
  const second = secondOf(ms - 500);
  const rows = [...model.lags].filter(([, lags]) => lags.has(second)).map(([name, lags]) => [name, lags.get(second)]);
  rows.sort((one, other) => other[1] - one[1]);
  const row = (name, value) => html("p", {}, html("span", {}, name), html("b", {}, value));
  show(box,
    html("time", {}, timeOfDay(model.askedAtUnixMs - (model.nowMs - ms))),
    rows.slice(0, READOUT_ROWS).map(([name, lagMs]) => row(labelOf(name), duration(lagMs))),
    rows.length > READOUT_ROWS && row(`and ${rows.length - READOUT_ROWS} more`),
    !model.figures.has(second) && row("The node took no sample"));
  const fitsLeft = pointerX > box.offsetWidth + 12;
  const left = fitsLeft ? pointerX - box.offsetWidth - 12 : Math.min(pointerX + 12, scale.right - box.offsetWidth);
  box.style.left = `${left}px`;
  return svg("line", { class: "cursor", x1: pointerX, x2: pointerX, y1: scale.top, y2: scale.bottom });
}

// `pointer` has the name of the replica that it is on, or its x in the graph.
export function drawGraph(model, pointer) {
  if (!byId("plot").offsetWidth) return; // the other tab is open
  const scale = makeScale(model);
  const chosen = pointer.name ?? mostTelling(model);
  const states = new Map(model.members.map((each) => [each.name, each.state]));
  const others = [...model.lags.keys()].filter((name) => name !== chosen);
  const calm = model.lags.has(chosen) ? "muted" : "past";
  const tone = (name) => ((states.get(name) ?? "ok") === "ok" ? calm : states.get(name));
  show(byId("graph"),
    axes(model, scale),
    stalls(model, scale),
    svg("g", {}, others.map((name) => line(model, scale, name, tone(name)))),
    marks(model, scale),
    model.lags.has(chosen) && highlight(model, scale, chosen),
    readout(model, scale, pointer.x));
}
