// Edits conditions that must all hold, and keeps them as JSON in the form's field `conditions`.
// workbench/condition_editor.py defines a line's keys. Users' text is only ever set as text.

// For each choice of test: its words, and the keys that it sets in a line.
const TESTS = [
  ["is at most", { numbers: "bounded", low_test: "", high_test: "at_most" }],
  ["is below", { numbers: "bounded", low_test: "", high_test: "below" }],
  ["is above", { numbers: "bounded", low_test: "above", high_test: "" }],
  ["is at least", { numbers: "bounded", low_test: "at_least", high_test: "" }],
  ["is between", { numbers: "bounded", low_test: "above", high_test: "at_most" }],
  ["is any number", { numbers: "any", low_test: "", high_test: "" }],
  ["is not a number", { numbers: "none", low_test: "", high_test: "" }],
];
const BETWEEN = 4;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function select(id, ariaLabel, options, chosen, onChoice) {
  const made = element("select", { id, ariaLabel }, ...options.map(([value, text]) => new Option(text, value)));
  made.value = chosen;
  made.addEventListener("change", () => onChoice(made.value));
  return made;
}

// The list that made a change stays, because a new one would forget the letters typed to choose in it.
function replaceAfter(kept, ...fresh) {
  while (kept.nextSibling) kept.nextSibling.remove();
  kept.after(...fresh);
}

function tick(id, text, checked, onTick) {
  const box = element("input", { id, type: "checkbox", checked });
  box.addEventListener("change", () => onTick(box.checked));
  return element("label", { className: "condition-tick" }, box, text);
}

function emptyLine(feature) {
  const test = feature?.is_number ? TESTS[0][1] : TESTS.at(-1)[1];
  return { feature: feature?.name ?? "", low: "", high: "", listed: [], missing: false, ...test };
}

function testOf(line) {
  if (line.low_test && line.high_test) return BETWEEN;
  return TESTS.findIndex(([, keys]) => Object.entries(keys).every(([key, value]) => line[key] === value));
}

// A limit that was typed follows the test to its other side. "Between" keeps it as it is.
function keysForTest(line, test) {
  const keys = TESTS[test][1];
  if (test !== BETWEEN) {
    const limit = line.low_test ? line.low : line.high;
    return { ...keys, low: limit, high: limit };
  }
  return {
    numbers: keys.numbers,
    low_test: line.low_test || keys.low_test,
    low: line.low_test ? line.low : "",
    high_test: line.high_test || keys.high_test,
    high: line.high_test ? line.high : "",
  };
}

class ConditionEditor extends HTMLElement {
  static observedAttributes = ["data-choices"];

  connectedCallback() {
    if (!this.lines) this.restart();
  }

  attributeChangedCallback() {
    if (this.lines) this.restart();
  }

  /** Show the conditions that the server gave, and forget what was typed. */
  restart() {
    const { features, lines } = JSON.parse(this.dataset.choices);
    this.features = new Map(features.map((feature) => [feature.name, feature]));
    this.lines = lines.length ? lines : [emptyLine()];
    this.draw();
  }

  change(line, keys) {
    Object.assign(line, keys);
    this.field.value = JSON.stringify(this.lines);
  }

  draw(focusId) {
    this.field = element("input", { type: "hidden", name: "conditions", value: JSON.stringify(this.lines) });
    const add = element("button", { type: "button", id: `${this.id}-add`, className: "quiet" }, "Add a condition");
    add.addEventListener("click", () => this.draw(`${this.id}-${this.lines.push(emptyLine()) - 1}-feature`));
    this.replaceChildren(...this.lines.map((line, index) => this.drawLine(line, index)), add, this.field);
    if (focusId) document.getElementById(focusId)?.focus();
  }

  drawLine(line, index) {
    const id = `${this.id}-${index}`;
    const names = [["", "Choose…"], ...[...this.features.keys()].map((name) => [name, name])];
    const chooser = select(`${id}-feature`, "Characteristic", names, line.feature, (name) => {
      this.change(line, emptyLine(this.features.get(name)));
      replaceAfter(chooser, ...this.drawTests(line, id));
    });
    const body = element("div", { className: "condition-body" }, chooser, ...this.drawTests(line, id));
    const properties = { className: "condition", role: "group", ariaLabel: `Condition ${index + 1}` };
    const group = element("div", properties, element("span", {}, index ? "and" : "If"), body);
    if (this.lines.length > 1) {
      const remove = element("button", { type: "button", className: "quiet" }, "Remove");
      remove.ariaLabel = `Remove condition ${index + 1}`;
      remove.addEventListener("click", () => {
        this.lines.splice(index, 1);
        this.draw(`${this.id}-add`);
      });
      group.append(remove);
    }
    return group;
  }

  drawTests(line, id) {
    const feature = this.features.get(line.feature);
    if (!feature) return [];
    if (!feature.is_number) return [this.drawTicks(line, id, feature)];
    const options = TESTS.map(([text], position) => [position, text]);
    const chooser = select(`${id}-test`, "Test", options, testOf(line), (position) => {
      this.change(line, keysForTest(line, Number(position)));
      replaceAfter(chooser, ...this.drawLimits(line, id));
      replaceAfter(limits, this.drawTicks(line, id, feature));
    });
    const limits = element("div", { className: "condition-limits" }, chooser, ...this.drawLimits(line, id));
    return [limits, this.drawTicks(line, id, feature)];
  }

  drawLimits(line, id) {
    const limit = (side, ariaLabel) => {
      const properties = { id: `${id}-${side}`, type: "text", inputMode: "decimal", autocomplete: "off", ariaLabel };
      const field = element("input", { ...properties, value: line[side] });
      field.addEventListener("input", () => this.change(line, { [side]: field.value }));
      return field;
    };
    if (testOf(line) === BETWEEN) {
      const end = (side, name, tests) => {
        const key = `${side}_test`;
        const kind = select(`${id}-${key}`, `${name} test`, tests, line[key], (own) => this.change(line, { [key]: own }));
        return element("span", {}, kind, limit(side, `${name} limit`));
      };
      return [
        end("low", "Lower", [["above", "above"], ["at_least", "at least"]]),
        end("high", "Upper", [["at_most", "at most"], ["below", "below"]]),
      ];
    }
    return line.numbers === "bounded" ? [limit(line.low_test ? "low" : "high", "Limit")] : [];
  }

  drawTicks(line, id, feature) {
    const boxes = [...new Set([...feature.listed, ...line.listed])].map((value, position) =>
      tick(`${id}-value-${position}`, feature.is_number ? `code ${value}` : value, line.listed.includes(value), (isOn) =>
        this.change(line, { listed: isOn ? [...line.listed, value] : line.listed.filter((own) => own !== value) }),
      ),
    );
    const missing = tick(`${id}-missing`, "missing", line.missing, (isOn) => this.change(line, { missing: isOn }));
    missing.classList.add("condition-missing");
    const lead = feature.is_number ? (line.numbers === "none" ? "but is" : "or is") : "is one of";
    return element("div", { className: "condition-ticks" }, element("span", {}, lead), ...boxes, missing);
  }
}

customElements.define("condition-editor", ConditionEditor);

document.addEventListener("reset", ({ target }) => {
  // The browser clears the fields after this event, so the editors are drawn after that.
  for (const editor of target.querySelectorAll("condition-editor")) queueMicrotask(() => editor.restart());
});
