// Fills forms in, without overwriting what somebody has typed.

/** Offers the chosen template's usual terms, its limits, and the teams that may use it. */
function followTemplate(form) {
  const terms = form.querySelector("[name=template]:checked").dataset;
  for (const name of ["duration", "budget"]) {
    const field = form.elements[name];
    if (field.value === "" || field.value === field.dataset.offered) field.value = field.dataset.offered = terms[name];
    form.querySelector(`[data-hint=${name}]`).textContent = terms[`${name}Hint`];
  }
  const { team } = form.elements;
  if (team) {
    const open = terms.teams.split(" ");
    for (const option of team.options) option.disabled = !open.includes(option.value);
    if (!open.includes(team.value)) team.value = open[0];
  }
}

const request = document.querySelector("form.request");
if (request) {
  followTemplate(request);
  request.addEventListener("change", ({ target }) => target.name === "template" && followTemplate(request));
}

for (const field of document.querySelectorAll("[data-zone]")) {
  field.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-fill]")) return;
  const field = target.form.elements[target.dataset.fill];
  field.value = target.value;
  field.focus();
});

// A refused form was drawn at the address that it was posted to, which a reload or a bookmark could not open.
const source = document.getElementById("live")?.dataset.source;
if (source && document.querySelector("form[data-keep], #refusal")) history.replaceState(null, "", source);
