// Numbers, times and sentences.

export const number = (value, digits = 0) => Number(value).toLocaleString("en", { maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

export function sentence(words) {
  const trimmed = words.trim();
  const capital = /^[a-z]+ /.test(trimmed) ? trimmed[0].toUpperCase() + trimmed.slice(1) : trimmed;
  return /[.?!]$/.test(capital) ? capital : `${capital}.`;
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${number(Math.floor(whole / 86400))} d ${Math.floor(whole / 3600) % 24} h`;
}

/** In the reader's time zone, and with no more of the date than is needed. */
export function moment(time) {
  const [date, now] = [new Date(time), new Date()];
  if (Number.isNaN(date.getTime())) return "";
  const clock = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === now.toDateString()) return clock;
  const year = date.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year })}, ${clock}`;
}

export function size(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 0), 4);
  return `${number(bytes / 1024 ** power, 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
