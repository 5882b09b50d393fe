"""Turns Dash's HTML components into HTML, for the report and for the parts of a page that a script loads."""

from html import escape

from mechtrace_dashboards._parts import View


def markup(view: View, *, with_links: bool = True) -> str:
    """Text is always escaped. Without links, one to a page of the dashboard becomes plain text."""
    if view is None:
        return ""
    if isinstance(view, list):
        return "".join(markup(part, with_links=with_links) for part in view)
    if isinstance(view, str):
        return escape(view, quote=False)
    tag, attributes = type(view).__name__.lower(), view.to_plotly_json()["props"]
    inside = markup(attributes.pop("children", None), with_links=with_links)
    if tag == "a" and not with_links and not (attributes["href"] or "").startswith("#"):
        tag = "span"
        del attributes["href"]
    if "style" in attributes:
        attributes["style"] = ";".join(f"{name}:{value}" for name, value in attributes["style"].items())
    said = "".join(
        f' {"class" if name == "className" else name}="{escape(str(value))}"'
        for name, value in attributes.items()
        if value
    )
    # A browser drops the line break that follows <pre>, so a text's own must come second.
    return f"<{tag}{said}>{chr(10) * (tag == 'pre')}{inside}</{tag}>"
