import "./cards.js";

const detail = document.getElementById("detail");
// A key that was meant for the last request must not decide this one.
const SETTLE_MS = 400;
let shown, shownAt;

// The open request goes into the address, so that a live update never puts another in its place.
function pin() {
  if (!detail.dataset.url || !detail.offsetParent || shown === detail.dataset.url) return;
  history.replaceState(null, "", detail.dataset.url);
  [shown, shownAt] = [detail.dataset.url, performance.now()];
}

function move(step) {
  const rows = [...document.querySelectorAll(".queued")];
  const position = rows.findIndex((row) => row.matches(".current"));
  rows[position < 0 ? 0 : position + step]?.querySelector("a").click();
}

function press(control) {
  if (!control?.checkVisibility() || control.closest("[inert]")) return;
  if (control.matches("button") && performance.now() - shownAt < SETTLE_MS) return;
  control.matches("textarea") ? control.focus() : control.click();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  if (event.metaKey || event.ctrlKey || event.altKey || event.repeat || !/^[a-z]$/.test(event.key)) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) return;
  event.preventDefault();
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (event.key === "x") document.querySelector(".queued.current input")?.click();
  else press(detail.querySelector(`[data-key=${event.key}]`));
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-tick-all]")) return;
  for (const box of document.querySelectorAll(".queued input")) box.checked = target.checked;
});

document.addEventListener("krebs:updated", pin);
document.querySelector(".queued.current")?.scrollIntoView({ block: "nearest" });
pin();
