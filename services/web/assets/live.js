// Keeps #live up to date: fetches its page again, and changes only what differs, so that focus, selection, open folds
// and typed text stay as they are.

import { setClock, showTimes } from "./times.js";

const FIELDS = "input:not([type=hidden]), textarea, select";

// Through attributes, as a form's fields shadow its properties.
/** @param {Node} node */
const idOf = (node) => (node instanceof Element ? node.getAttribute("id") : null);
/** @type {(old: Node, fresh: Node) => boolean} */
const fits = (old, fresh) => old.nodeName === fresh.nodeName && idOf(old) === idOf(fresh);

/** @param {Node} node */
function isBeingFilledIn(node) {
  /** @param {Element & { value?: string, defaultValue?: string }} field */
  const touched = (field) => field === document.activeElement || field.value !== (field.defaultValue ?? field.value);
  return node instanceof Element && [...node.querySelectorAll(FIELDS)].some(touched);
}

/** @type {(old: Node, fresh: Node) => void} */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || (old.matches("form") && isBeingFilledIn(old))) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/** @type {(parent: Element, fresh: Element) => void} */
function morphChildren(parent, fresh) {
  const unmatched = new Set(parent.childNodes);
  const named = new Map([...parent.children].filter(idOf).map((child) => [idOf(child), child]));
  /** @type {ChildNode | null} */
  let previous = null;
  // A copy, as the loop moves nodes out of the list.
  for (const child of Array.from(fresh.childNodes)) {
    /** @type {ChildNode | undefined} */
    let old = named.get(idOf(child));
    if (!idOf(child)) {
      // Only a neighbour will do: reaching further would move the elements in between.
      /** @type {ChildNode | null} */
      const next = previous ? previous.nextSibling : parent.firstChild;
      old = next && !fits(next, child) && next instanceof Text ? next.nextSibling : next;
    }
    const kept = old && fits(old, child) && unmatched.has(old);
    if (kept) {
      unmatched.delete(old);
      morph(old, child);
    }
    const node = kept ? old : child;
    const inPlace = kept && (!previous || previous.compareDocumentPosition(old) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!inPlace) parent.insertBefore(node, previous ? previous.nextSibling : parent.firstChild);
    previous = node;
  }
  for (const node of unmatched) if (!isBeingFilledIn(node)) node.remove();
}

/** @param {string} trouble */
function report(trouble) {
  const banner = document.getElementById("connection");
  banner.textContent = trouble;
  banner.hidden = !trouble;
}

/**
 * Says whether it is worth asking again.
 * @param {HTMLElement} live
 */
async function refresh(live) {
  const options = { headers: { "Sandlot-Live": "1" }, signal: AbortSignal.timeout(30_000) };
  const reply = await fetch(live.dataset.source, options);
  if (reply.redirected) return false;
  if ([401, 403, 404].includes(reply.status)) {
    report("This page has stopped updating, as your session or your access has ended. Reload it to go on.");
    return true;
  }
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.getElementById("live");
  if (!reply.ok) throw new Error(`status ${reply.status}`);
  if (!fresh) return false;
  setClock(fresh.dataset.now);
  showTimes(fresh);
  morph(live, fresh);
  morph(document.getElementById("sections"), page.getElementById("sections"));
  report("");
  return true;
}

/** @param {number} seconds */
const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));
const shown = () => new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));

/** @param {HTMLElement} live */
export async function watch(live) {
  for (let failures = 0, more = true; more; ) {
    await pause(failures ? Math.min(2 ** failures, 15) : Number(live.dataset.pace));
    if (document.hidden) await shown();
    try {
      more = await refresh(live);
      failures = 0;
    } catch {
      if (++failures > 1) report("sandlot is not answering, so this page may be out of date. Still trying.");
    }
  }
}
