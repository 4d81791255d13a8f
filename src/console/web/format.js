// Numbers, times and paths in words.

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** Control characters, and those that reorder the text around them. */
const STEERING = /(?![\n\t])[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Spells out what could hide or disguise text, as the commands do.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(STEERING, (c) =>
    c === "\r" ? "\\r" : `\\u{${c.charCodeAt(0).toString(16)}}`,
  );
}

/** @param {string} path as in JSON, with `%` and bytes that are not UTF-8 encoded */
export function pathText(path) {
  const decoded = path.replace(/%([0-9A-F]{2})/g, (_, hex) => (hex === "25" ? "%" : `\\x${hex}`));
  return decoded.replaceAll("\n", "\\n").replaceAll("\t", "\\t");
}

/** @param {number} value */
export const number = (value) => value.toLocaleString();

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string} ts */
export const time = (ts) => clock.format(new Date(ts));

/** @param {string} ts */
export const day = (ts) => calendar.format(new Date(ts));

/** @param {string} ts */
export const moment = (ts) => `${day(ts)} ${time(ts)}`;

/**
 * @param {string} from
 * @param {string} to
 */
export function duration(from, to) {
  const ms = Date.parse(to) - Date.parse(from);
  if (ms < 1000) {
    return `${ms} ms`;
  }
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${number(Math.round(ms / 60_000))} min`;
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
