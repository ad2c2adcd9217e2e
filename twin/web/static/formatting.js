// Formats times, numbers and names for a reader. Times are milliseconds since 1970 UTC.

export const iso = (time) => new Date(time).toISOString();

/** Formats a time in UTC, to the second. */
export const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");

export const minute = (time) => moment(time).slice(0, 16);

export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** Formats a time, and leaves out its date if that is the date of `now`. */
export const when = (time, now) => moment(time).replace(moment(now ?? 0).slice(0, 11), "");

/** Formats a number with a true minus sign, which a value that rounds to zero does not get. */
export function figure(value, decimals = 1) {
  if (value === null) return "—";
  return value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

/** Formats a stored peak with the half-width of its 95 % interval, to the decimals that the server chose. */
export function peakValue({ text, half_width: halfWidth, quantity }, unit) {
  if (quantity === null) return `${text} ${unit}`;
  return `${text} ± ${halfWidth === null ? "?" : figure(halfWidth, text.split(".")[1]?.length ?? 0)} ${unit}`;
}

/** Words the response to load that comes with a reading or a peak. It is empty if there is none. */
export const loadAlone = ({ load }) => (load ? `Load alone: ${load}` : "");

export const peakTime = ({ time, is_time_exact: isExact }) => (isExact ? moment(time) : `in the minute from ${minute(time)}`);

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const titleOf = ({ label }) => label[0].toUpperCase() + label.slice(1);
