"""Text that another host wrote."""


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that could steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
