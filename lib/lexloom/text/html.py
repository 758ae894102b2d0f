"""Extracts the text of HTML, and retains prose in angle brackets, such as `a<b` or the ticker `<ABC>`."""

import re

_BLOCK_ELEMENTS = (
    "address, article, aside, blockquote, caption, center, dd, details, div, dl, dt, fieldset, figcaption, figure, "
    "footer, form, h1, h2, h3, h4, h5, h6, header, hr, legend, main, nav, ol, p, pre, section, summary, table, "
    "title, ul"
)
_SEPARATORS_BY_SELECTOR = {_BLOCK_ELEMENTS: "\n\n", "li, option, tr": "\n", "button, img, td, th": " "}
_HIDDEN_ELEMENTS = ["iframe", "noscript", "script", "style", "template"]
# A bare start tag of these is markup even without an end tag.
_COMMON_ELEMENTS = {
    *re.findall(r"\w+", ",".join(_SEPARATORS_BY_SELECTOR)),
    *("b", "body", "br", "col", "em", "font", "head", "html", "i", "span", "strong", "tbody", "thead", "u", "wbr"),
} - {"title"}  # a parser reads the rest of the text as the content of an open title
_END_TAG = re.compile(r"</([a-z][\w:.-]*)\s*>", re.IGNORECASE)
_ANGLE_BRACKET = re.compile(
    r"""<(?:(?P<comment>!--)|(?P<markup>!doctype|\?xml|/[a-z][\w:.-]*\s*>)"""
    r"""|(?P<name>[a-z][\w-]*+(?::[\w-]++)?)(?P<attributes>[\s/](?:=\s*"[^"]*"|=\s*'[^']*'|[^<>])*+)?>)?""",
    re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""\s[a-z][\w:-]*=["'#\w]""", re.IGNORECASE)
# In XHTML these can close themselves. An HTML parser would take the rest of the text as their content.
_EMPTY_CONTAINER = re.compile(rf"<(?:{'|'.join(_HIDDEN_ELEMENTS)}|textarea|title)\b[^<>]*/>", re.IGNORECASE)
_SPACE_RUN = re.compile(r"[ \t\r\n\f]{2,}")


def strip_html(text: str) -> str:
    """Return `text` without tags, comments, scripts, styles and surrounding whitespace, and with entities decoded.

    A block element becomes a paragraph, and `<br>` a line break.

    Example:
        >>> strip_html("<b>W</b>ell &amp; good<br />if a<b, says <ABC>")
        'Well & good\\nif a<b, says <ABC>'
    """
    if "<" not in text and "&" not in text:
        return text.strip()
    from selectolax.lexbor import LexborHTMLParser

    if "<![CDATA[" in text:  # as in RSS; an HTML parser reads the section as a comment
        text = text.replace("<![CDATA[", "").replace("]]>", "")
    document = LexborHTMLParser(_EMPTY_CONTAINER.sub(" ", _escape_prose(text)))
    document.strip_tags(_HIDDEN_ELEMENTS, recursive=True)
    for node in document.css("br"):
        node.insert_after("\n")
    for selector, separator in _SEPARATORS_BY_SELECTOR.items():
        for node in document.css(selector):
            node.insert_before(separator)
            node.insert_after(separator)
    content = document.root.text() if document.root else ""
    return _SPACE_RUN.sub(lambda run: "\n" * min(2, run[0].count("\n")) or " ", content).strip()


def _escape_prose(text: str) -> str:
    """Escape each `<` that starts no markup. An HTML parser would drop everything up to the next `>`."""
    closed_names = {name.lower() for name in _END_TAG.findall(text)}
    last_comment_end = text.rfind("-->")

    def escape_match(match: re.Match[str]) -> str:
        name, attributes = (match["name"] or "").lower(), (match["attributes"] or "").rstrip()
        may_be_ticker = not closed_names and name != "br" and (match["name"] or "").isupper()  # as in <P> or <DD>
        is_markup = (
            match["markup"]
            or (match["comment"] and match.start() < last_comment_end)
            or name in closed_names
            or (name in _COMMON_ELEMENTS and not attributes and not may_be_ticker)
            or attributes.endswith("/")
            or _ATTRIBUTE.search(attributes)
        )
        return match[0] if is_markup else match[0].replace("<", "&lt;")

    return _ANGLE_BRACKET.sub(escape_match, text)
