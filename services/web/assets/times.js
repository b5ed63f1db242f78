// Writes each <time> in the viewer's zone and habits, and counts down by the server's clock.

const DAY = 86_400_000;
const format = (options) => new Intl.DateTimeFormat(undefined, options);
const minute = { hour: "numeric", minute: "2-digit" };
const date = { day: "numeric", month: "short" };
const formats = {
  time: format(minute),
  thisYear: format({ ...date, ...minute }),
  otherYear: format({ ...date, year: "numeric", ...minute }),
  exact: format({ ...date, year: "numeric", ...minute, second: "2-digit", timeZoneName: "short" }),
};

let skew = 0;

export function setClock(serverTime) {
  if (serverTime) skew = Date.parse(serverTime) - Date.now();
}

const midnight = (time) => new Date(time).setHours(0, 0, 0, 0);

const styles = {
  exact: (time) => formats.exact.format(time),

  moment(time, now) {
    const day = ["yesterday", "today", "tomorrow"][Math.round((midnight(time) - midnight(now)) / DAY) + 1];
    if (day) return `${day} ${formats.time.format(time)}`;
    return formats[time.getFullYear() === now.getFullYear() ? "thisYear" : "otherYear"].format(time);
  },

  countdown(time, now) {
    const left = Math.max(0, Math.ceil((time - now) / 1000));
    const [days, hours, minutes] = [left / 86_400, (left / 3600) % 24, (left / 60) % 60].map(Math.floor);
    const two = (count) => String(count).padStart(2, "0");
    if (days) return `${days}d ${hours}h ${two(minutes)}m`;
    return hours ? `${hours}h ${two(minutes)}m ${two(left % 60)}s` : `${minutes}m ${two(left % 60)}s`;
  },
};

export function showTimes(root, only) {
  const now = new Date(Date.now() + skew);
  for (const element of root.querySelectorAll(only ? `time[data-style=${only}]` : "time[data-style]")) {
    const time = new Date(element.dateTime);
    element.textContent = styles[element.dataset.style](time, now);
    element.title = formats.exact.format(time);
  }
}
