// Moves a threshold along its histogram, by pointer, keys or typing. The server lists the stops.

const KEY_STEPS = {
  ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
  PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
};

class Threshold {
  constructor(root) {
    this.root = root;
    this.submitsOnDrop = root.hasAttribute("data-submits-on-drop");
    this.slider = root.querySelector("[role=slider]");
    this.field = root.querySelector("input[name=new]");
    this.stops = JSON.parse(root.dataset.stops).map(([value, x, below, above]) => ({ value, x, below, above }));
  }

  static around(element, selector) {
    const root = element.closest?.(selector)?.closest("[data-threshold]");
    return root ? new Threshold(root) : null;
  }

  get typed() {
    return Number.parseFloat(this.field.value.replaceAll(",", ""));
  }

  nearest(distance) {
    return this.stops.reduce((best, stop) => (distance(stop) < distance(best) ? stop : best));
  }

  draw(stop) {
    this.root.querySelector("[data-handle]").setAttribute("x", `${stop.x}%`);
    this.root.querySelector("[data-below-area]").setAttribute("width", `${stop.x}%`);
    this.root.querySelector("[data-below]").textContent = stop.below;
    this.root.querySelector("[data-above]").textContent = stop.above;
    this.slider.setAttribute("aria-valuenow", stop.value);
    this.slider.setAttribute("aria-valuetext", `${stop.below}. ${stop.above}`);
  }

  moveTo(stop) {
    this.field.value = stop.value;
    this.draw(stop);
  }

  moveToPointer(event) {
    const box = this.slider.getBoundingClientRect();
    const x = (100 * (event.clientX - box.left)) / box.width;
    this.moveTo(this.nearest((stop) => Math.abs(stop.x - x)));
  }

  step(count) {
    const from = Number.isNaN(this.typed) ? Number(this.field.defaultValue) : this.typed;
    const ahead = this.stops.filter((stop) => (count > 0 ? Number(stop.value) > from : Number(stop.value) < from));
    if (count < 0) ahead.reverse();
    if (ahead.length) this.moveTo(ahead[Math.min(Math.abs(count), ahead.length) - 1]);
  }

  followTyping() {
    if (Number.isNaN(this.typed)) return;
    const stop = this.nearest((own) => Math.abs(Number(own.value) - this.typed));
    const uncounted = { value: this.typed, x: stop.x, below: "The rows on each side are counted once it is applied", above: "" };
    this.draw(Number(stop.value) === this.typed ? stop : uncounted);
  }

  reset() {
    this.moveTo(this.stops.find((stop) => stop.value === this.field.defaultValue));
  }

  submit() {
    if (!this.submitsOnDrop || this.field.value !== this.field.defaultValue) this.field.form.requestSubmit();
  }
}

let dragged = null;

document.addEventListener("pointerdown", (event) => {
  dragged = event.button === 0 ? Threshold.around(event.target, "[role=slider]") : null;
  dragged?.slider.setPointerCapture(event.pointerId);
  if (dragged) Object.assign(dragged, { startX: event.clientX, hasMoved: false });
});

document.addEventListener("pointermove", (event) => {
  if (!dragged) return;
  // A click only gives the histogram the focus. It takes a real drag to change the model.
  dragged.hasMoved ||= Math.abs(event.clientX - dragged.startX) > 3;
  if (dragged.hasMoved) dragged.moveToPointer(event);
});

document.addEventListener("pointerup", () => {
  if (dragged?.hasMoved && dragged.submitsOnDrop) dragged.submit();
  dragged = null;
});

document.addEventListener("pointercancel", () => {
  dragged?.reset();
  dragged = null;
});

document.addEventListener("keydown", (event) => {
  const threshold = Threshold.around(event.target, "[role=slider]");
  if (!threshold || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in KEY_STEPS) threshold.step(KEY_STEPS[event.key]);
  else if (event.key === "Enter") threshold.submit();
  else if (event.key === "Escape") {
    threshold.reset();
    dragged = null;
  } else return;
  event.preventDefault();
});

document.addEventListener("input", (event) => {
  Threshold.around(event.target, "input[name=new]")?.followTyping();
});

// Rendering the page again puts the line back, but a field keeps what was typed into it.
document.addEventListener("workbench:updated", () => {
  for (const root of document.querySelectorAll("[data-threshold]")) {
    const { value, defaultValue } = root.querySelector("input[name=new]");
    if (value !== defaultValue) new Threshold(root).followTyping();
  }
});
