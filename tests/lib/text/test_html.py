import pytest

from lexloom.text.html import strip_html


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("one<br /><br />two<BR>three", "one\n\ntwo\nthree"),
        ("<b>W</b>ord <a href='a>b'>link</a><img src=x>s", "Word link s"),
        (
            "<!DOCTYPE html><title>T</title><style>p {}</style><p>one<p>two<script>a<b</script><!-- c -->",
            "T\n\none\n\ntwo",
        ),
        ("<table><tr><td>a<td>b<tr><td>c</table>", "a b\n\nc"),
        ("caf&eacute; &amp; &lt;b&gt;", "café & <b>"),
        ("<item><![CDATA[<i>news</i>]]></item>", "news"),
        ("<p> </p>", ""),
    ],
)
def test_markup_is_removed(html, expected):
    assert strip_html(html) == expected


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d",
        "if a<b and c>d",
        "Acme <ABC> and Du Pont <DD> buy AT&T, says <TITLE> Inc",
        "<bob@example.com> at <https://example.com/>",
        "an arrow <!-- and more words",
    ],
)
def test_prose_in_angle_brackets_is_retained(text):
    assert strip_html(text) == text


@pytest.mark.parametrize("name", ["script", "iframe", "style", "title", "textarea", "template"])
def test_text_after_a_self_closing_container_is_retained(name):
    assert strip_html(f'before <{name} src="a"/> after <b>bold</b>') == "before after bold"
