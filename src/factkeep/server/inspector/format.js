// Dates, numbers and long text, for people.

// A date with no time of day is stored as the start or the end of that day, and is the same day for every reader.
const isBareDate = (time) => /^[\d-]{10}($|T00:00:00[Z+-]|T23:59:59\.999999)/.test(time);
const onCalendar = (time) => new Date(isBareDate(time) ? `${time.slice(0, 10)}T12:00` : time);

export const day = (time) => onCalendar(time).toLocaleDateString(undefined, { dateStyle: "medium" });
export const moment = (time) =>
  isBareDate(time) ? day(time) : new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString()} ${n === 1 ? one : many}`;
export const clip = (text, length = 400) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);
export const isPast = (time) => Boolean(time) && new Date(time) <= new Date();

/** The day as a date field has it, which also sorts as text. */
export function isoDay(time = Date.now()) {
  const date = onCalendar(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

/** A time on the reader's clock, which need not be the server's. */
function zoned(date, time) {
  if (!date) return null;
  const minutes = -new Date(`${date}T${time}`).getTimezoneOffset();
  const [hh, mm] = [minutes / 60, minutes % 60].map((n) => String(Math.abs(Math.trunc(n))).padStart(2, "0"));
  return `${date}T${time}${minutes < 0 ? "-" : "+"}${hh}:${mm}`;
}

export const startOf = (date) => zoned(date, "00:00:00");
export const endOf = (date) => zoned(date, "23:59:59.999999");
