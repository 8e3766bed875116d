// The share of reads that would miss, over the size of the cache.
import { html, svg } from "./dom.js";
import { bytes, percent } from "./format.js";

const HEIGHT = 250;
const MARGIN = { top: 28, right: 30, bottom: 40, left: 42 };
const FACTORS = [[0.25, "¼×"], [0.5, "½×"], [1, "1×"], [2, "2×"], [4, "4×"]];

// The pairs run from a quarter to four times the present size.
export function drawCurve(pairs, width) {
  if (!pairs.some(([size, share]) => size && share)) return html("p", { class: "empty" }, "No misses to go by yet.");
  const presentBytes = pairs.at(-1)[0] / 4;
  const nearest = (factor) => {
    const distance = ([size]) => Math.abs(size - factor * presentBytes);
    return pairs.reduce((best, each) => (distance(each) < distance(best) ? each : best));
  };
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const highest = [0.04, 0.2, 0.4, 0.6, 0.8, 1].find((level) => pairs.every(([, share]) => share <= level));
  const x = (size) => left + ((right - left) * (Math.log2(size / presentBytes) + 2)) / 4;
  const y = (share) => bottom - ((bottom - top) * share) / highest;

  const levels = [0, 1, 2, 3, 4].map((step) => (highest * step) / 4).flatMap((share) => [
    svg("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
    svg("text", { x: left - 8, y: y(share) + 4, "text-anchor": "end" }, `${Math.round(100 * share)}%`),
  ]);
  const sizes = FACTORS.flatMap(([factor, name]) =>
    [name, bytes(factor * presentBytes)].map((text, line) =>
      svg("text", { x: x(factor * presentBytes), y: bottom + 17 + 14 * line, "text-anchor": "middle" }, text)));
  const d = `M${pairs.map(([size, share]) => [x(size).toFixed(1), y(share).toFixed(1)]).join(" ")}`;
  const nowX = x(presentBytes);
  const [half, now, twice] = [0.5, 1, 2].map((factor) => html("b", {}, percent(nearest(factor)[1])));
  return [
    html("p", { class: "summary" }, now, " miss now, ", twice, " with twice the memory, ", half, " with half."),
    svg("svg", { class: "curve past", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "Misses by size" },
      svg("g", { class: "axes" }, levels, sizes),
      svg("path", { class: "area", d: `${d}V${bottom}H${left}Z` }),
      svg("path", { class: "line", d }),
      svg("g", { class: "mark" },
        svg("line", { x1: nowX, x2: nowX, y1: top - 8, y2: bottom }),
        svg("rect", { x: nowX - 24, y: top - 26, width: 48, height: 18, rx: 9 }),
        svg("text", { x: nowX, y: top - 13 }, "Today")),
      pairs.map(([size, share]) =>
        svg("circle", { cx: x(size), cy: y(share), r: 3.5 }, svg("title", {}, `${bytes(size)}: ${percent(share)}`)))),
  ];
}
