"""Writes a tree of elements as indented XML.

ElementTree's own writer has no CDATA sections. They are needed because pypmml keeps only the last
piece of a constant that the parser hands over in pieces, and so reads `R&amp;D` as `D`.
"""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

_PARSED_IN_PIECES = re.compile("[&<>\\]\n\U00010000-\U0010ffff]")
_ONE_LINE = {"row", "Apply"}
"""The elements that stay on one line if their children have no children."""


def as_xml(root: Element) -> str:
    """The text of the document."""
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *_lines(root, ""), ""])


def _lines(node: Element, margin: str) -> Iterator[str]:
    if not len(node) or (node.tag in _ONE_LINE and not any(map(len, node))):
        yield margin + _inline(node)
        return
    yield f"{margin}<{_opening(node)}>"
    for child in node:
        yield from _lines(child, margin + " ")
    yield f"{margin}</{node.tag}>"


def _inline(node: Element) -> str:
    content = _text(node.text or "") + "".join(map(_inline, node))
    return f"<{_opening(node)}>{content}</{node.tag}>" if content else f"<{_opening(node)}/>"


def _opening(node: Element) -> str:
    return node.tag + "".join(f" {name}={quoteattr(value)}" for name, value in node.items())


def _text(text: str) -> str:
    # A CDATA section can hold neither its own end nor a carriage return.
    if _PARSED_IN_PIECES.search(text) and "]]>" not in text and "\r" not in text:
        return f"<![CDATA[{text}]]>"
    return escape(text, {"\r": "&#13;"})
