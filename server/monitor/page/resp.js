// Reads RESP3 replies, and converts between a name's bytes and text that shows every one of them.

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const encode = (text) => [...new TextEncoder().encode(text)];
const hex = (prefix, bytes) => Array.from(bytes, (byte) => prefix + byte.toString(16).padStart(2, "0")).join("");

// These would be invisible, look like a space, or reorder the text around them.
const UNPRINTABLE = /(?! )[\p{C}\p{Z}]/u;

function characterAt(bytes, at) {
  const length = bytes[at] < 0xc0 ? 1 : bytes[at] < 0xe0 ? 2 : bytes[at] < 0xf0 ? 3 : 4;
  try {
    const character = utf8.decode(bytes.subarray(at, at + length));
    return UNPRINTABLE.test(character) ? null : [character === "\\" ? "\\\\" : character, length];
  } catch {
    return null;
  }
}

function textOf(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const [shown, length] = characterAt(bytes, at) ?? [hex("\\x", [bytes[at]]), 1];
    text += shown;
    at += length;
  }
  return text;
}

export const percentEncoded = (text) => hex("%", encode(text));

// The same for a name as the page shows it, with its escapes.
export const percentEncodedName = (name) =>
  name.split(/(\\x[0-9a-fA-F]{2}|\\\\)/).map((part, i) => {
    if (i % 2 === 0) return percentEncoded(part);
    return part === "\\\\" ? "%5c" : `%${part.slice(2)}`;
  }).join("");

// A map becomes an object, and an error reply an Error, without its code.
export function readReplies(bytes) {
  let at = 0;
  function take(length) {
    const taken = bytes.subarray(at, at + length);
    at += length + 2;
    return taken;
  }
  function read() {
    const end = bytes.indexOf(13, at);
    if (end < 0) throw new Error("The node's answer is incomplete.");
    const line = textOf(take(end - at));
    const rest = line.slice(1);
    const several = (readOne) => Array.from({ length: Number(rest) }, readOne);
    switch (line[0]) {
      case "+": return rest;
      case "-": return new Error(rest.replace(/^(ERR|DENIED|NOPASS|NOPERM|WRONGPASS) /, ""));
      case ":": case ",": return Number(rest);
      case "#": return rest === "t";
      case "_": return null;
      case "$": return textOf(take(Number(rest)));
      case "*": case "~": return several(read);
      case "%": return Object.fromEntries(several(() => [read(), read()]));
      default: throw new Error("The answer is not the node's.");
    }
  }
  const replies = [];
  while (at < bytes.length) replies.push(read());
  return replies;
}
