"""Runs a real workbench on a thread, and drives it in a browser or over HTTP."""

import http.client
import json
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd

from loe_serve import load
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.operations.applicants import BookSettings
from loe_serve.workbench.draft import ModelDraft
from loe_serve.workbench.page import Workbench
from loe_serve.workbench.server import WorkbenchServer

MARKUP = "<img src=x onerror=document.title='ran'>&\"'"
"""Text that a page must show as it is."""
FULL_FIGURES = {"book": BookSettings(gain="100", loss="500"), "groups": [GroupSpec("sex")]}
"""The settings with which the strip has a profit and an impact ratio."""


def tighten(bench, approve_up_to=0.0001):
    """Make an edit that either kind of model takes. By default hardly anyone stays approved."""
    return bench.draft.edit(policy=PolicyEdit(approve_up_to=approve_up_to))


@dataclass(frozen=True)
class Files:
    """A model file and the CSV file that it was trained on."""

    model: Path
    data: Path

    def copied_to(self, folder):
        return Files(Path(shutil.copy(self.model, folder)), self.data)


@dataclass(frozen=True)
class Answer:
    status: int
    text: str
    headers: http.client.HTTPMessage


class Bench:
    """A running workbench. `page` is its tab in the browser, which opens when it is first used."""

    def __init__(self, files, new_context, audit=None, **opening):
        self.files, self._new_context = files, new_context
        self.draft = ModelDraft.open(files.model, files.data, **opening)
        self.server = WorkbenchServer(Workbench(self.draft, audit and str(audit)))
        self.faults = []
        """Script errors, breaches of the content security policy and the server's own faults."""
        self._page = None
        self._thread = threading.Thread(target=self.server.run)
        self._thread.start()
        self.cookie = self.request("GET", f"/?{urlsplit(self.server.address).query}", cookie="")
        self.cookie = self.cookie.headers["set-cookie"].partition(";")[0]

    @property
    def frame(self):
        """The data file's rows."""
        return pd.read_csv(self.files.data)

    @property
    def page(self):
        if self._page is None:
            context = self._new_context()
            name, _, value = self.cookie.partition("=")
            context.add_cookies([{"name": name, "value": value, "url": self.server.origin}])
            self._page = context.new_page()
            self._page.on("pageerror", lambda error: self.faults.append(str(error)))
            self._page.on("console", self._note_breach)
            self._page.on("response", self._note_fault)
        return self._page

    def goto(self, path):
        """Open a page, such as "/rules", and return the tab."""
        self.page.goto(self.server.origin + path)
        return self.settle()

    def settle(self):
        """Wait until the page has the answers to all its requests, and return the tab."""
        self.page.wait_for_selector("html:not([data-busy])", state="attached")
        return self.page

    def press(self, name, within=None):
        """Click the button of this exact name, and wait for the answer."""
        (within or self.page).get_by_role("button", name=name, exact=True).click()
        return self.settle()

    def refusal(self):
        """Why the last form was refused, or "" if it was not."""
        return " ".join(self.settle().locator(".refusal[role=alert]").all_inner_texts())

    def figure(self, name):
        """A figure in the strip: gini, approval-rate, bad-rate, profit, impact-ratio or swaps."""
        return self.settle().locator(f"#figure-{name} .now b").inner_text()

    def save(self, name="saved.loe", author="Tester", note="A test"):
        """Save through the dialog, and load the file that was written."""
        self.press("Save…")
        dialog = self.page.locator("#save-dialog")
        for label, text in (("Author", author), ("Note", note), ("File", name)):
            dialog.get_by_label(label).fill(text)
        self.press("Save the model")
        assert not self.refusal(), self.refusal()
        return load(self.files.model.parent / name)

    def request(self, method, path, body=None, **headers):
        """One request without a browser. It carries the cookie, unless `headers` has another."""
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=120)
        try:
            headers = headers if "cookie" in headers else {"cookie": self.cookie, **headers}
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return Answer(answer.status, answer.read().decode(), answer.headers)
        finally:
            connection.close()

    def post(self, action, /, **fields):
        """Post a form without a browser. A list gives a field several values."""
        lists = {name: own if isinstance(own, list) else [own] for name, own in fields.items()}
        pairs = [(name, str(value)) for name, values in lists.items() for value in values]
        body = json.dumps({"fields": pairs, "revision": self.draft.revision})
        return self.request("POST", action, body)

    def stop(self):
        """Close the tab, stop the server and release the draft. It may be called twice."""
        if self._page:
            self._page.context.close()
            self._page = None
        self.stop_server()

    def stop_server(self):
        """Stop the server and release the draft, but leave the tab open."""
        if self._thread.is_alive():
            self.server.stop()
            self._thread.join()
            self.draft.close()

    def _note_breach(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def _note_fault(self, response):
        if response.status >= 500 or ("/static/" in response.url and response.status == 404):
            self.faults.append(f"{response.status} from {response.url}")
