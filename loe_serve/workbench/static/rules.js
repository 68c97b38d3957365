// Keeps the selected rule in view, since an edit can give it another rank.

let shown = "";

function showSelected() {
  const row = document.querySelector(".rule.selected");
  const place = `${row?.id} ${row?.querySelector(".rule-link").textContent}`;
  if (place !== shown) row?.scrollIntoView({ block: "nearest" });
  shown = place;
}

document.addEventListener("workbench:updated", showSelected);
showSelected();

// Another rule starts from its top, and with nothing left that was typed for the last one.
document.addEventListener("click", ({ target }) => {
  if (!target.closest(".rule-link")) return;
  const panel = document.getElementById("selected-rule");
  panel.scrollTop = 0;
  for (const form of panel.querySelectorAll("form")) form.reset();
});
