// Dates, numbers and long text, for people.

export const day = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString()} ${n === 1 ? one : many}`;
export const clip = (text, length = 400) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);
export const isPast = (time) => Boolean(time) && new Date(time) <= new Date();

/** The last instant of a day where the reader is, which need not be where the server is. */
export const endOf = (date) => (date ? new Date(`${date}T23:59:59.999`).toISOString() : null);
