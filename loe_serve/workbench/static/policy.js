// Moves the cut-offs along the approval curve, by pointer or by keys. The server lists each handle's
// stops with their figures (approval_chart.py), so nothing is worked out here.

const STRIDES = {
  ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
  PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
};
const FIELDS = ["approve", "decline"];

const handleOf = (event) => event.target.closest?.(".curve [role=slider]");
const stopsOf = (handle) => JSON.parse(handle.dataset.stops);
const placeOf = (handle) => Number(handle.getAttribute("aria-valuenow"));

/** Show what one stop would do. A stop places both handles, because one can push the other. */
function preview(handle, place) {
  const stops = stopsOf(handle);
  place = Math.max(0, Math.min(place, stops.length - 1));
  const { x, fields, figures } = stops[place];
  const curve = handle.ownerSVGElement;
  const form = curve.closest("form");
  const spoken = Object.entries(figures).map((pair) => pair.join(" ")).join(", ");
  curve.querySelectorAll("[role=slider]").forEach((own, which) => {
    own.setAttribute("transform", `translate(${x[which]})`);
    own.setAttribute("aria-valuenow", own === handle ? place : own.dataset.start);
    own.setAttribute("aria-valuetext", `${fields[which]}${curve.dataset.unit}. ${spoken}`);
    own.querySelector("tspan").textContent = fields[which].slice(0, 6) + curve.dataset.unit;
  });
  const [approved, referred] = curve.querySelectorAll(".zone");
  approved.setAttribute("width", x[0] - approved.getAttribute("x"));
  referred.setAttribute("x", x[0]);
  referred.setAttribute("width", x[1] - x[0]);
  FIELDS.forEach((name, which) => (form.elements[name].value = fields[which]));
  for (const cell of form.querySelectorAll("[data-figure]")) cell.textContent = figures[cell.dataset.figure];
  form.toggleAttribute("data-previewing", place !== Number(handle.dataset.start));
}

const goBack = (handle) => preview(handle, Number(handle.dataset.start));

function placeUnder(handle, event) {
  const toChart = handle.ownerSVGElement.getScreenCTM().inverse();
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toChart);
  const distances = stopsOf(handle).map((stop) => Math.abs(stop.x[handle.dataset.which] - x));
  return distances.indexOf(Math.min(...distances));
}

let drag = null;

document.addEventListener("pointerdown", (event) => {
  const handle = event.button === 0 && handleOf(event);
  if (!handle) return;
  handle.setPointerCapture(event.pointerId);
  drag = { handle, from: event.clientX, hasMoved: false };
});

document.addEventListener("pointermove", (event) => {
  if (!drag) return;
  // A click only gives the handle the focus. It takes a real drag to change the model.
  drag.hasMoved ||= Math.abs(event.clientX - drag.from) > 3;
  if (drag.hasMoved) preview(drag.handle, placeUnder(drag.handle, event));
});

document.addEventListener("pointerup", () => {
  const form = drag?.hasMoved && drag.handle.closest("form[data-previewing]");
  if (form) form.requestSubmit();
  drag = null;
});

document.addEventListener("pointercancel", () => {
  if (drag) goBack(drag.handle);
  drag = null;
});

document.addEventListener("keydown", (event) => {
  const handle = handleOf(event);
  if (!handle || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in STRIDES) preview(handle, placeOf(handle) + STRIDES[event.key]);
  else if (event.key === "Enter") handle.closest("form").requestSubmit();
  else if (event.key === "Escape") {
    goBack(handle);
    drag = null;
  } else return;
  event.preventDefault();
});

// Rendering the page again puts the handles back, so the fields must not keep a previewed stop.
let previewed = false;
new MutationObserver(() => {
  const form = document.getElementById("cut-offs");
  const isPreviewing = Boolean(form?.hasAttribute("data-previewing"));
  if (previewed && !isPreviewing) form?.reset();
  previewed = isPreviewing;
}).observe(document.body, { subtree: true, attributeFilter: ["data-previewing"] });
