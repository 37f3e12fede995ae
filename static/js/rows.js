// A field of rows always ends with an empty one.
for (const rows of document.querySelectorAll(".rows")) {
  const empty = rows.lastElementChild.cloneNode(true);
  rows.addEventListener("input", ({ target }) => rows.lastElementChild.contains(target) && rows.append(empty.cloneNode(true)));
  rows.addEventListener("click", ({ target }) => target.closest("button")?.parentElement.remove());
}

// The browser cannot point at a wrong value inside a closed fold.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
