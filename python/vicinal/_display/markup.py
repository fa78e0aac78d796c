"""HTML that needs no scripts and nothing from elsewhere, and in which plain strings stay text."""

import html
from importlib import resources


class Markup(str):
    """HTML, as opposed to text that has still to be escaped."""


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """In the name of an attribute, `_` stands for `-` and is dropped at the end, as in `class_`."""
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value != ""
    )
    content = (child if isinstance(child, Markup) else html.escape(child) for child in children)
    return Markup(f"<{name}{''.join(pairs)}>{''.join(content)}</{name}>")


def card(title: str, *children: str, style: str = "") -> str:
    """A whole output for a notebook. `style` is CSS beyond the common sheet, with no user's text in it."""
    sheet = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    heading = tag("div", title, class_="vc-title")
    return str(tag("div", tag("style", Markup(sheet + style)), heading, *children, class_="vicinal"))


def facts(pairs: dict[str, str]) -> Markup:
    rows = (tag("div", tag("span", name + " "), tag("code", fact)) for name, fact in pairs.items())
    return tag("div", *rows, class_="vc-facts")
