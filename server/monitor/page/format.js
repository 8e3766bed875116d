// Numbers as people read them.

export function duration(ms) {
  if (ms < 0) return "unknown";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function bytes(count) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), units.length - 1);
  const scaled = count / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

export const amount = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export const timeOfDay = (unixMs) => new Date(unixMs).toLocaleTimeString("en-GB");

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Shortens in the middle, since names tend to differ at both ends.
export const shortened = (name, limit) =>
  name.length <= limit ? name : `${name.slice(0, limit / 2)}…${name.slice(1 - limit / 2)}`;
