// What the page knows of the node, from the lines of /lag (see ../lag_page.h). Times are on the node's own clock.

export const WINDOW_S = 300;

// A lag below this is in step.
export const BEHIND_MS = 250;

// The name under which a replica's own staleness is kept.
export const SELF = "";

export const secondOf = (ms) => Math.floor(ms / 1000);

const byName = new Intl.Collator("en", { numeric: true }).compare;

// Those in step keep to the order of their names, so that they do not jump about. A chain that is held up as a whole
// has one lag, and its top comes first.
function worstFirst(one, other) {
  const rank = (member) => (member.state === "ok" ? -1 : member.lagMs);
  const depth = (member) => (member.state !== "ok" && member.via ? 1 : 0);
  return rank(other) - rank(one) || depth(one) - depth(other) || byName(one.name, other.name);
}

function member(name, link, lagMs) {
  return { name, lagMs, state: link !== "streaming" ? link : lagMs >= BEHIND_MS ? "behind" : "ok" };
}

const readers = {
  node(model, runId, nowMs, port, term, limitBytes) {
    Object.assign(model, { role: "primary", runId, nowMs: +nowMs, port, term: +term, limitBytes: +limitBytes });
  },
  starting(model) {
    model.role = "starting";
  },
  refuses(model, reason) {
    model.refusal = reason;
  },
  unsaved(model) {
    model.isUnsaved = true;
  },
  follows(model, primary, link, stalenessMs) {
    model.role = "replica";
    model.primary = primary;
    model.self = member(SELF, link, +stalenessMs);
  },
  replica(model, name, via, link, ...numbers) {
    const [lagMs, behindBytes, syncPercent, resumes, fullSyncs] = numbers.map(Number);
    model.replicas.push({ ...member(name, link, lagMs), via, behindBytes, syncPercent, resumes, fullSyncs });
  },
  mark(model, ms, kind) {
    model.marks.push({ ms: +ms, kind });
  },
  figures(model, ...numbers) {
    const [ms, dataBytes, commands, hits, misses, expired, evicted, compressingUs] = numbers.map(Number);
    model.figures.set(secondOf(ms), { ms, dataBytes, commands, hits, misses, expired, evicted, compressingUs });
  },
  compressed(model, ...numbers) {
    const [plainBytes, storedBytes, dictionaryBytes] = numbers.map(Number);
    model.compressed = { plainBytes, storedBytes, dictionaryBytes };
  },
  lags(model, name, firstSecond, ...lagsMs) {
    if (!model.lags.has(name)) model.lags.set(name, new Map());
    lagsMs.forEach((lagMs, i) => lagMs && model.lags.get(name).set(+firstSecond + i, +lagMs));
  },
};

function forgetBefore(firstSecond, bySecond) {
  for (const second of bySecond.keys()) if (second < firstSecond) bySecond.delete(second);
}

// A new model, which takes over the history of the earlier one, if any.
export function readModel(text, earlier) {
  if (!text.startsWith("node\t")) throw new Error("its answer is not Lapse's");
  const model = { replicas: [], marks: [], figures: earlier?.figures ?? new Map(), lags: earlier?.lags ?? new Map() };
  for (const line of text.split("\n")) {
    const [kind, ...fields] = line.split("\t");
    readers[kind]?.(model, ...fields);
  }
  const firstSecond = secondOf(model.nowMs) - WINDOW_S + 1;
  forgetBefore(firstSecond, model.figures);
  for (const [name, lags] of model.lags) {
    forgetBefore(firstSecond, lags);
    if (!lags.size) model.lags.delete(name);
  }
  model.replicas.sort(worstFirst);
  // A node in trouble is the cause of its replicas' lag, so it comes before them.
  model.members = model.self ? [model.self, ...model.replicas] : model.replicas;
  model.worst = model.members.find((each) => each.state !== "ok");
  return model;
}

export const peakMs = (model, name) => Math.max(0, ...(model.lags.get(name)?.values() ?? []));

export const labelOf = (name) => (name === SELF ? "This node" : name);
