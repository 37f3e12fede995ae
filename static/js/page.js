// What every page does: live parts, messages, ages, and a few habits of forms.
import { catchUp, connect } from "./live.js";

const CLOCK_DRIFT_SECONDS = 5;
// No answer, or only a proxy's.
const SERVER_AWAY = [0, 502, 503, 504];
const title = document.title;
const toasts = document.getElementById("toasts");

function fade(toast) {
  toast.onclick = () => toast.remove();
  setTimeout(toast.onclick, toast.matches(".error") ? 15_000 : 4000);
}

function toast({ level, text }) {
  fade(toasts.appendChild(Object.assign(document.createElement("p"), { className: `toast ${level}`, textContent: text })));
}

function ageOf(moment) {
  const seconds = (Date.now() - moment) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > -CLOCK_DRIFT_SECONDS ? "just now" : "soon";
  const span = Math.floor(Math.abs(seconds) / size) + unit;
  return seconds > 0 ? `${span} ago` : `in ${span}`;
}

function refreshLabels() {
  const { waiting } = document.getElementById("navigation").dataset;
  document.title = Number(waiting) ? `(${waiting}) ${title}` : title;
  for (const time of document.querySelectorAll("time[data-age]")) {
    const moment = new Date(time.dateTime);
    time.textContent = ageOf(moment);
    time.title ||= moment.toLocaleString();
  }
  // A table that scrolls sideways must be within reach of the keyboard.
  for (const box of document.querySelectorAll(".card:has(> table), .prose table")) {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
  }
}

document.addEventListener("htmx:afterRequest", ({ detail: { xhr, elt, successful, requestConfig } }) => {
  const messages = JSON.parse(xhr.getResponseHeader("Krebs-Messages") ?? "[]");
  messages.forEach(toast);
  if (!successful && !messages.length) {
    // A part that loads by itself has no button to try again with.
    if (SERVER_AWAY.includes(xhr.status) && /\b(load|intersect)\b/.test(elt.getAttribute("hx-trigger"))) {
      const again = () => elt.isConnected && htmx.ajax("GET", elt.getAttribute("hx-get"), { source: elt });
      return document.addEventListener("krebs:behind", again, { once: true });
    }
    const cause = xhr.status ? `Krebs answered with error ${xhr.status}.` : "Krebs cannot be reached.";
    toast({ level: "error", text: `${cause} What you typed is still here.` });
  }
  if (requestConfig.verb === "get" || xhr.getResponseHeader("HX-Redirect")) return;
  if (xhr.status === 204 && elt.matches("form[data-reset]")) elt.reset();
  catchUp();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.metaKey || event.ctrlKey) && event.target.matches("textarea")) {
    event.target.form?.requestSubmit();
  }
});

document.addEventListener("change", ({ target }) => target.closest("form[data-autosubmit]")?.requestSubmit());

document.querySelector("#navigation [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
// A conversation opens at its latest message, unless the address names a place or the reader is coming back to one.
const conversation = document.querySelector("[data-open-at-end]");
if (conversation && !location.hash && performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  const showEnd = () => scrollBy(0, Math.max(conversation.getBoundingClientRect().bottom + 16 - innerHeight, 0));
  showEnd();
  // Pictures take up their room later.
  addEventListener("load", showEnd);
}
document.addEventListener("krebs:toast", ({ detail }) => toast(detail));
document.addEventListener("krebs:updated", refreshLabels);
document.addEventListener("htmx:afterSwap", refreshLabels);
setInterval(refreshLabels, 30_000);
[...toasts.children].forEach(fade);
refreshLabels();
connect();
