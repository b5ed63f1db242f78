// Comforts only: every page and form works without scripts.

import "./forms.js";
import { watch } from "./live.js";
import { setClock, showTimes } from "./times.js";

const live = document.getElementById("live");
setClock(live?.dataset.now);
showTimes(document);
setInterval(() => showTimes(document, "countdown"), 1000);
if (live) watch(live);

/** @param {HTMLElement} button */
async function copy(button) {
  const code = button.closest(".snippet").querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // The clipboard is closed to pages without HTTPS.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  button.dataset.keep = "";
  setTimeout(() => {
    button.textContent = "Copy";
    delete button.dataset.keep;
  }, 2000);
}

/** @type {HTMLDetailsElement | null} */
const account = document.querySelector(".account");

document.addEventListener("click", ({ target }) => {
  if (account && !account.contains(/** @type {Node} */ (target))) account.open = false;
  if (!(target instanceof HTMLElement)) return;
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-print]")) print();
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && account?.open) {
    account.open = false;
    account.querySelector("summary").focus();
  }
});

addEventListener("beforeprint", () => {
  for (const fold of document.querySelectorAll(".resources details")) fold.setAttribute("open", "");
});

// A reload would otherwise send the form again, and make another secret.
const secret = document.querySelector("[data-shown-once]");
if (secret) history.replaceState(null, "", secret.getAttribute("data-shown-once"));
