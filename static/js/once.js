// A double click or an impatient second press must not start two runs, pay twice, or spend a link that is shown once.

// The browser does not say when a person gives up on a plain form.
const PLAIN_FORM_MS = 5000;
// What each form or button is sending.
const underWay = new Map();

const contentOf = (sender, submitter) => (sender.matches("form") ? JSON.stringify([...new FormData(sender, submitter)]) : "");

function drop(event) {
  event.preventDefault();
  event.stopPropagation();
}

// The second half of a double click could also land on a button that has taken the place of the first.
function ignoreSecondClick(event) {
  const button = event.target.closest("button");
  if (event.detail > 1 && (button?.matches("[hx-post]") || (button?.form && button.type === "submit"))) drop(event);
}

function sendPlainFormOnce(event) {
  const form = event.target;
  if (!form.matches("[method=post]")) return;
  const content = contentOf(form, event.submitter);
  if (underWay.get(form) === content) return drop(event);
  underWay.set(form, content);
  setTimeout(() => underWay.delete(form), PLAIN_FORM_MS);
}

document.addEventListener("click", ignoreSecondClick, true);
document.addEventListener("submit", sendPlainFormOnce);

// Left alone, htmx would keep the repeat and send it when the first is answered.
document.addEventListener("htmx:confirm", (event) => {
  const { elt, triggeringEvent } = event.detail;
  if (underWay.has(elt) && underWay.get(elt) === contentOf(elt, triggeringEvent?.submitter)) drop(event);
});

document.addEventListener("htmx:beforeRequest", ({ detail: { elt, xhr, requestConfig } }) => {
  if (requestConfig.verb !== "post") return;
  underWay.set(elt, contentOf(elt, requestConfig.triggeringEvent?.submitter));
  // The page stays in view, and in reach, until the next one has loaded.
  const leaving = () => xhr.getResponseHeader("HX-Redirect") || xhr.getResponseHeader("HX-Refresh");
  xhr.addEventListener("readystatechange", () => xhr.readyState === xhr.DONE && !leaving() && underWay.delete(elt));
});

addEventListener("pageshow", () => underWay.clear());
