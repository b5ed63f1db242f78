// Writes each <time> in the viewer's zone and habits, and counts down by the server's clock.

const DAY = 86_400_000;
/** @param {Intl.DateTimeFormatOptions} options */
const format = (options) => new Intl.DateTimeFormat(undefined, options);
/** @type {Intl.DateTimeFormatOptions} */
const minute = { hour: "numeric", minute: "2-digit" };
/** @type {Intl.DateTimeFormatOptions} */
const date = { day: "numeric", month: "short" };
const formats = {
  time: format(minute),
  thisYear: format({ ...date, ...minute }),
  otherYear: format({ ...date, year: "numeric", ...minute }),
  exact: format({ ...date, year: "numeric", ...minute, second: "2-digit", timeZoneName: "short" }),
};

let skew = 0;

/** @param {string | undefined} serverTime */
export function setClock(serverTime) {
  if (serverTime) skew = Date.parse(serverTime) - Date.now();
}

/** @param {Date} time */
const midnight = (time) => new Date(time).setHours(0, 0, 0, 0);

/** @type {Record<string, (time: Date, now: Date) => string>} */
const styles = {
  exact: (time) => formats.exact.format(time),

  moment(time, now) {
    const day = ["yesterday", "today", "tomorrow"][Math.round((midnight(time) - midnight(now)) / DAY) + 1];
    if (day) return `${day} ${formats.time.format(time)}`;
    return formats[time.getFullYear() === now.getFullYear() ? "thisYear" : "otherYear"].format(time);
  },

  countdown(time, now) {
    const left = Math.max(0, Math.ceil((time.getTime() - now.getTime()) / 1000));
    const [days, hours, minutes] = [left / 86_400, (left / 3600) % 24, (left / 60) % 60].map(Math.floor);
    /** @param {number} count */
    const two = (count) => String(count).padStart(2, "0");
    if (days) return `${days}d ${hours}h ${two(minutes)}m`;
    return hours ? `${hours}h ${two(minutes)}m ${two(left % 60)}s` : `${minutes}m ${two(left % 60)}s`;
  },
};

/**
 * @param {ParentNode} root
 * @param {string} [only] the one style to redraw
 */
export function showTimes(root, only) {
  const now = new Date(Date.now() + skew);
  /** @type {NodeListOf<HTMLTimeElement>} */
  const elements = root.querySelectorAll(only ? `time[data-style=${only}]` : "time[data-style]");
  for (const element of elements) {
    const time = new Date(element.dateTime);
    element.textContent = styles[element.dataset.style](time, now);
    element.title = formats.exact.format(time);
  }
}
