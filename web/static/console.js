// What every page does beyond its links and forms.
"use strict";

function setStale(stale) {
  document.getElementById("stale").hidden = !stale;
}

// A refresh must not take away a selection, a click or a form under way, or the keyboard's place.
const identify = (control) => [control.tagName, control.href, control.formAction, control.form?.action].join(" ");
let focused = null;

document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden) event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", (event) => {
  const region = event.detail.target;
  const selection = getSelection();
  if (region.matches(":active, :has([aria-busy])") || (!selection.isCollapsed && region.contains(selection.anchorNode))) {
    event.detail.shouldSwap = false;
  }
  focused = region.contains(document.activeElement) ? identify(document.activeElement) : null;
  const scrolled = [...region.querySelectorAll(".table")].map((table) => table.scrollLeft);
  if (!event.detail.shouldSwap) return;
  document.addEventListener("htmx:afterSwap", () => {
    const fresh = document.getElementById(region.id);
    fresh?.querySelectorAll(".table").forEach((table, i) => (table.scrollLeft = scrolled[i] ?? 0));
    [...(fresh?.querySelectorAll("a, button") ?? [])].find((control) => identify(control) === focused)?.focus({ preventScroll: true });
  }, { once: true });
});

document.addEventListener("htmx:afterRequest", (event) => {
  // What has gone, or is no longer ours to see, gets its own page.
  if ([403, 404].includes(event.detail.xhr.status)) location.assign(event.detail.requestConfig.path);
  setStale(!event.detail.successful);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  // A sign-in link works once, and a second click would drop the answer to the first.
  if (form.matches("[data-single-use][aria-busy]")) event.preventDefault();
  // Other forms may only download a file, and leave the page as it is.
  if (form.method === "post") form.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => document.querySelectorAll("[aria-busy]").forEach((form) => form.removeAttribute("aria-busy")));

for (const block of document.querySelectorAll("[data-copy]")) {
  const code = block.querySelector("code");
  const button = Object.assign(document.createElement("button"), {
    type: "button", className: "small", textContent: "Copy", ariaLabel: `Copy ${block.dataset.copy}`,
  });
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    // Browsers offer the clipboard only over HTTPS and on loopback.
    button.textContent = await (navigator.clipboard?.writeText(code.textContent).then(() => "Copied", () => "Selected") ?? "Selected");
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  block.append(button);
}

// At phone width a row is a card, where each cell needs its column's name.
function labelCells() {
  for (const table of document.querySelectorAll("table:has(thead)")) {
    const names = [...table.tHead.rows[0].cells].map((head) => (head.querySelector(".unseen") ? "" : head.textContent));
    for (const cell of table.querySelectorAll("td:not(:first-child)")) cell.dataset.label = names[cell.cellIndex];
  }
}
labelCells();
document.addEventListener("htmx:afterSwap", labelCells);

(document.querySelector("[aria-invalid]") ?? document.getElementById("trouble"))?.focus();
