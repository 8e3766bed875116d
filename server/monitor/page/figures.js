// The tiles of the node's own figures, each with its course over the same five minutes as the graph.
import { byId, html, show, svg } from "./dom.js";
import { amount, bytes, percent } from "./format.js";
import { WINDOW_S } from "./model.js";

// Rates and the hit ratio are taken over this many seconds.
const SPAN_S = 5;
const NEARLY_FULL = 0.9;

// CONFIG RESETSTAT makes a counter fall.
const growth = (from, to, name) => Math.max(0, to[name] - from[name]);

const rateOf = (name) => (from, to) => (1000 * growth(from, to, name)) / (to.ms - from.ms);

const hitRatio = (hits, misses) => hits / (hits + misses);

function sparkline(model, course, least) {
  const known = course.filter(({ value }) => !Number.isNaN(value));
  const highest = Math.max(least, ...known.map(({ value }) => value));
  const points = known.map(({ ms, value }) =>
    [(WINDOW_S - (model.nowMs - ms) / 1000).toFixed(1), (100 - (95 * value) / highest).toFixed(1)]);
  const d = `M${points.join(" ")}`;
  return svg("svg", { viewBox: `0 0 ${WINDOW_S} 102`, preserveAspectRatio: "none", "aria-hidden": true },
    points.length && svg("path", { class: "area", d: `${d}V102H${points[0][0]}Z` }),
    points.length && svg("path", { class: "line", d }));
}

export function drawFigures(model) {
  const samples = [...model.figures.values()];
  const latest = samples.at(-1);
  if (!latest) return;

  function tile({ id, title, measure, format, shown, unit, note, least = 1, tone = "past" }) {
    const course = samples.map((to, i) => ({ ms: to.ms, value: measure(samples[Math.max(0, i - SPAN_S)], to) }));
    const { value } = course.at(-1);
    shown ??= Number.isNaN(value) ? "–" : format(value);
    return html("div", { id, class: `card ${tone}` },
      html("h2", {}, title),
      html("p", { class: "value" }, html("b", {}, shown), unit && html("small", {}, unit)),
      html("p", { class: "note" }, note),
      sparkline(model, course, least));
  }
  const rate = (id, title) =>
    tile({ id, title, measure: rateOf(id), format: amount, unit: "/s", note: `${amount(latest[id])} in all` });

  // The gain is the tile's figure, and its course is the cost.
  function compression({ plainBytes, storedBytes, dictionaryBytes }) {
    const measure = (from, to) => rateOf("compressingUs")(from, to) / 1e6;
    const load = measure(samples.at(-1 - SPAN_S) ?? samples[0], latest) || 0;
    const savedBytes = Math.max(0, plainBytes - storedBytes - dictionaryBytes);
    return tile({
      id: "compression", title: "Compression", measure, least: 0.1,
      shown: storedBytes ? `${(plainBytes / storedBytes).toFixed(1)}×` : "–",
      note: storedBytes ? `saves ${bytes(savedBytes)} for ${Math.round(100 * load)}% CPU` : "nothing yet",
    });
  }

  const fullness = model.limitBytes ? latest.dataBytes / model.limitBytes : 0;
  show(byId("figures"),
    tile({
      id: "memory", title: "Memory", measure: (_, to) => to.dataBytes, format: bytes, least: model.limitBytes || 1,
      note: model.limitBytes ? `${Math.round(100 * fullness)}% of ${bytes(model.limitBytes)}` : "no limit",
      tone: fullness >= NEARLY_FULL ? "full" : "past",
    }),
    model.compressed && compression(model.compressed),
    tile({
      id: "hits", title: "Hit ratio", format: percent,
      measure: (from, to) => hitRatio(growth(from, to, "hits"), growth(from, to, "misses")),
      note: latest.hits + latest.misses ? `${percent(hitRatio(latest.hits, latest.misses))} in all` : "no reads yet",
    }),
    rate("commands", "Commands"),
    rate("expired", "Expired"),
    rate("evicted", "Evicted"));
}
