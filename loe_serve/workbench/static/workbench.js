// Sends every form without leaving the page, and shows the answer in place.
//
//   <form method="post" action="/PAGE/NAME">  is posted as JSON, and the page is rendered again
//   <form method="get">, <a href="?...">      change the page's address, and render it again
//   data-submit                               on a field: a change sends its form
//   data-opens="ID", data-closes              on a button: open or close a <dialog>
//   data-load="URL" [data-every="MS"]         an element is filled from URL, perhaps repeatedly
//   data-refresh                              in such a fragment: render the whole page again
//   data-findings="SUBJECT"                   an element is filled with the findings on SUBJECT
//
// After each change the document gets a "workbench:updated" event. While a request is under way,
// <html> has data-busy. While the findings on the page may be out of date, it has data-checking.

import { morphChildren } from "./morph.js";

const STOPPED = "The workbench is not answering. Start it again, and open the address it prints.";
const byId = (id) => document.getElementById(id);
const revision = () => Number(byId("page").dataset.revision);
const unanswered = new Set();
let pending = 0;
let queue = Promise.resolve();
let polls = [];
let checked = null;

/** Have a screen reader say something. */
export function announce(text) {
  byId("announcer").textContent = text;
}

/** Render the page again, at its present address or at another. */
export function refresh(url = location.href, form = null) {
  return inTurn(form, async () => {
    const html = await (await ask(url)).text();
    if (new URL(url, location.href).href !== location.href) history.pushState(null, "", url);
    show(html);
  });
}

async function whileBusy(work) {
  document.documentElement.toggleAttribute("data-busy", ++pending > 0);
  try {
    await work();
  } finally {
    document.documentElement.toggleAttribute("data-busy", --pending > 0);
  }
}

// Requests go one at a time, so that each is made against the page that the last one left.
function inTurn(form, work) {
  return whileBusy(() => (queue = queue.then(work).catch((error) => refuse(form, error.message))));
}

async function ask(url, body) {
  const headers = { "x-workbench": "1", "content-type": "application/json" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(url, request).catch(() => Promise.reject(new Error(STOPPED)));
  if (response.status === 409) show(await (await ask(location.href)).text());
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function post(form, url, fields) {
  const seen = revision();
  const isRepeatable = form.hasAttribute("data-repeatable");
  // Enter may be pressed twice before the first answer is back.
  const request = JSON.stringify([url, fields]);
  if (unanswered.has(request) && !isRepeatable) return;
  unanswered.add(request);
  await inTurn(form, async () => {
    // Undo and redo mean the same on any revision. Other forms describe the one that they were on.
    const on = isRepeatable ? revision() : seen;
    const body = { fields, revision: on, page: location.pathname, query: location.search };
    const answer = await (await ask(url, body)).json();
    history.replaceState(null, "", answer.address);
    form.closest("dialog")?.close();
    HTMLFormElement.prototype.reset.call(form);
    show(answer.html);
    announce(answer.announcement);
  });
  unanswered.delete(request);
}

function refuse(form, text) {
  for (const old of document.querySelectorAll(".refusal[role=alert], #notices .notice")) old.remove();
  const note = Object.assign(document.createElement("p"), { className: "refusal", textContent: text });
  note.setAttribute("role", "alert");
  if (form?.checkVisibility() && !form.closest(".top-bar")) form.append(note);
  else byId("notices").replaceChildren(note);
  note.scrollIntoView({ block: "nearest" });
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement;
  const region = focused.closest("section[tabindex]");
  morphChildren(byId("workbench"), fresh.getElementById("workbench"));
  if (focused !== document.body && document.activeElement === document.body) {
    const again = focused.isConnected ? focused : byId(focused.getAttribute("id"));
    [again, region, byId("page")].find((own) => own?.checkVisibility()).focus({ preventScroll: true });
  }
  settle();
}

function settle() {
  polls.splice(0).forEach(clearTimeout);
  for (const element of document.querySelectorAll("[data-load]")) {
    if (!element.closest("dialog:not([open])")) whileBusy(() => load(element));
  }
  whileBusy(loadFindings);
  document.dispatchEvent(new Event("workbench:updated"));
}

function parsed(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html }).content;
}

async function load(element) {
  const url = element.dataset.load;
  try {
    const html = await (await ask(url)).text();
    if (!element.isConnected || element.dataset.load !== url) return;
    morphChildren(element, parsed(html));
    placeFindings();
  } catch (error) {
    return refuse(element, error.message);
  }
  document.dispatchEvent(new Event("workbench:updated"));
  if (element.querySelector("[data-refresh]")) await refresh();
  else if (element.dataset.every) polls.push(setTimeout(load, element.dataset.every, element));
}

// A check can be slow, so only one runs at a time, and it is repeated if the model has moved on.
async function loadFindings() {
  const root = document.documentElement;
  if (root.hasAttribute("data-checking")) return;
  root.toggleAttribute("data-checking", true);
  try {
    while (!checked || checked.revision < revision()) {
      checked = await (await ask("/findings")).json();
    }
    placeFindings();
  } catch (error) {
    refuse(null, `The model could not be checked. ${error.message}`);
  } finally {
    root.toggleAttribute("data-checking", false);
  }
}

function placeFindings() {
  if (checked?.revision !== revision()) return;
  for (const slot of document.querySelectorAll("[data-findings]")) {
    const own = checked.findings.filter(({ subjects }) => subjects.includes(slot.dataset.findings));
    morphChildren(slot, parsed(own.map(({ html }) => html).join("")));
  }
}

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  const { target: form, submitter } = event;
  const setting = (name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
  const url = new URL(setting("action") ?? location.pathname, location.href);
  const fields = [...new FormData(form, submitter)];
  if (setting("method") === "post") {
    event.preventDefault();
    if (submitter?.getAttribute("aria-disabled") !== "true") post(form, url, fields);
  } else if (url.pathname === location.pathname) {
    event.preventDefault();
    url.search = new URLSearchParams(fields);
    refresh(url, form);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
});

document.addEventListener("click", (event) => {
  // By a double click's second half, the button may belong to another rule, bin or knock-out.
  const { form } = event.target.closest("button") ?? {};
  if (event.detail > 1 && form?.matches("[method=post]:not([data-repeatable])")) event.preventDefault();
  const opener = event.target.closest("[data-opens]");
  if (opener) {
    const dialog = byId(opener.dataset.opens);
    dialog.showModal();
    for (const element of dialog.querySelectorAll("[data-load]")) {
      whileBusy(() => load(element).then(() => element.querySelector("[autofocus]")?.focus()));
    }
  }
  event.target.closest("[data-closes]")?.closest("dialog").close();
  const link = event.target.closest("a[href^='?']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.defaultPrevented)) {
    event.preventDefault();
    refresh(link.getAttribute("href"));
  }
});

document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
  const name = { z: event.shiftKey ? "redo" : "undo", y: "redo", s: "save" }[event.key.toLowerCase()];
  // In a field that is being typed in, undo and redo belong to the text.
  const field = event.target.closest("input, textarea");
  const isTyping = field && field.value !== field.defaultValue;
  if (!name || (isTyping && name !== "save") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId(name).click();
});

addEventListener("popstate", () => refresh());
settle();
