// The replies of LAPSE PATTERNS, HOTKEYS and WHY, as elements.
import { html, svg } from "./dom.js";
import { amount, bytes, duration, percent, shortened } from "./format.js";

const COLOURED_PATTERNS = 5; // the rest share a grey
const LETTER_WIDTH = 8;
const HOT_ROWS = 5;

const empty = (text) => html("p", { class: "empty" }, text);
const keyText = (name) => html("span", { class: "key" }, name || '""');
const shade = (rank) => `shade${Math.min(rank, COLOURED_PATTERNS)}`;
const dateAndTime = (unixMs) => new Date(unixMs).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

// A column is its title, a function that gives a row's cell, and its classes.
function table(rows, columns) {
  return html("div", { class: "rows" }, html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([title, , kind = ""]) => html("th", { class: kind }, title)))),
    html("tbody", {}, rows.map((row, rank) =>
      html("tr", {}, columns.map(([, cell, kind = ""]) => html("td", { class: kind }, cell(row, rank))))))));
}

function shares(rows, width) {
  const totalBytes = rows.reduce((sum, row) => sum + row.bytes, 0);
  let end = 0;
  const blocks = rows.filter((row) => row.bytes).map((row, rank) => {
    const [x, share] = [end, row.bytes / totalBytes];
    end += share * width;
    const letters = 2 * Math.floor((share * width - 12) / LETTER_WIDTH / 2);
    return svg("g", { class: shade(rank) },
      svg("title", {}, `${row.pattern}: ${bytes(row.bytes)}`),
      svg("rect", { x, width: share * width, height: "100%" }),
      letters >= 8 && svg("text", { x: x + 8, y: 27 }, shortened(row.pattern, letters)),
      letters >= 4 && svg("text", { x: x + 8, y: 45 }, `${Math.round(100 * share)}%`));
  });
  return svg("svg", { class: "shares", role: "img", "aria-label": "Each pattern's share of the memory" }, blocks);
}

export function drawPatterns(rows, width) {
  if (!rows.length) return empty("No keys that you may read.");
  return [shares(rows, width), table(rows, [
    ["Pattern", (row, rank) => [html("i", { class: `dot ${shade(rank)}` }), keyText(row.pattern)]],
    ["Memory", (row) => bytes(row.bytes), "number"],
    ["Keys", (row) => amount(row.keys), "number wide"],
    ["No TTL", (row) => percent(row.no_ttl_share), "number"],
    ["Never read", (row) => (row.never_read_share === null ? "–" : percent(row.never_read_share)), "number wide"],
    ["Hits", (row) => amount(row.hits), "number wide"],
    ["Misses", (row) => amount(row.misses), "number wide"],
    ["Evictions", (row) => amount(row.evictions), "number wide"],
  ])];
}

export function drawHotKeys(rows) {
  if (!rows.length) return empty("No requests lately for keys that you may read.");
  const ranking = (title, field) =>
    table(rows.toSorted((one, other) => other[field] - one[field]).slice(0, HOT_ROWS), [
      [title, (row) => [keyText(row.key), row.db && html("small", {}, ` db ${row.db}`)]],
      ["Requests", (row) => `${amount(row.requests_per_second)}/s`, "number"],
      ["Traffic", (row) => `${bytes(Math.round(row.bytes_per_second))}/s`, "number"],
    ]);
  return [ranking("Most requests", "requests_per_second"), ranking("Most bytes", "bytes_per_second")];
}

function outcome({ status, certain }) {
  if (status === "unknown") return "does not exist, and no removal of it is remembered";
  if (status === "exists") return status;
  if (status === "expired") return "has expired";
  return `was ${certain ? status : `${status}, if it existed then`}`;
}

export function drawWhy(key, answer) {
  const fact = (title, value, format = String) =>
    (value ?? "") !== "" && html("div", {}, html("dt", {}, title), html("dd", {}, format(value)));
  const exists = answer.status === "exists";
  return [
    html("p", { class: "verdict" }, keyText(key), " ", html("b", {}, outcome(answer))),
    html("dl", {},
      fact("When", answer.at_ms, dateAndTime),
      fact("Size", answer.bytes, bytes),
      fact("Idle for", answer.idle_ms, duration),
      exists && fact(answer.ttl_from_rule ? "Expires, by a rule" : "Expires",
        answer.ttl_ms === null ? "never" : `in ${duration(answer.ttl_ms)}`),
      exists && fact("Eviction",
        answer.eviction_rank === null ? "cannot be evicted" : `after ${percent(answer.eviction_rank)} of the keys`),
      fact("Command", answer.command),
      fact("Within", answer.within),
      fact("User", answer.user),
      fact("Client", answer.client_address),
      fact("Client's name", answer.client_name),
      !exists && fact("Removals are remembered since", answer.remembers_since_ms, dateAndTime)),
  ];
}
