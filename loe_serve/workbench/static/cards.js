// Takes the user to what a link on the Cards page has opened, which may be below the screen's edge.
//
//   data-shows="SELECTOR"        that element is scrolled into view
//   data-keyboard-to="SELECTOR"  that element gets the focus, if the link was followed by keyboard

import { refresh } from "./workbench.js";

async function follow(event) {
  const link = event.target.closest("a[data-shows], a[data-keyboard-to]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { shows, keyboardTo } = link.dataset;
  const isByKeyboard = event.detail === 0;
  await refresh(link.getAttribute("href"));
  if (keyboardTo && isByKeyboard) document.querySelector(keyboardTo)?.focus();
  if (shows) document.querySelector(shows)?.scrollIntoView({ block: "nearest" });
}

// In the capture phase, so that workbench.js sees that the link has been followed.
document.addEventListener("click", follow, true);

// A split closes the form that had the focus. The usual next step is to set the new bins' points.
let splitBin = null;

document.addEventListener("submit", ({ target }) => {
  splitBin = target.closest("#split") && new FormData(target).get("bin");
});

document.addEventListener("workbench:updated", () => {
  if (splitBin === null || document.getElementById("split")) return;
  if (document.activeElement.id === "page") document.getElementById(`points-${splitBin}`)?.focus();
  splitBin = null;
});

// A characteristic that was just added, or that the address names, may be far down its list.
let chosenTile = null;

function showChosenTile() {
  const tile = document.querySelector(".tile[aria-current]");
  if (!tile || tile === chosenTile) return;
  chosenTile = tile;
  const [own, list] = [tile, tile.parentElement].map((one) => one.getBoundingClientRect());
  if (own.top < list.top || own.bottom > list.bottom) tile.parentElement.scrollTop += own.top - list.top - 8;
}

document.addEventListener("workbench:updated", showChosenTile);
showChosenTile();
