"""Makes users' text safe to show in a terminal."""


def escaped(text: str) -> str:
    """Escape the unprintable characters in users' text, so that a terminal cannot act on them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
