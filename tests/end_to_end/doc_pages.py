"""Extract and execute the code blocks of the documentation."""

import ast
import re
import shlex
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
ALL_PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in REPOSITORY_ROOT.glob("docs/*.md"))]
# test_developer_guides.py covers the guides, whose examples need a modified package.
PAGES = [page for page in ALL_PAGES if not page.startswith("docs/adding-a-")]


def read_page(page):
    return (REPOSITORY_ROOT / page).read_text()


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def extract_commands(page):
    """Return the arguments of each `lexloom` command in the page's shell blocks."""
    commands = []
    for block in extract_code_blocks(page, "sh"):
        for line in block.replace("\\\n", "").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["lexloom"]:
                commands.append(words[1:])
    return commands


def execute_snippet(code):
    """Return the snippet's variables, and the value of each top-level expression in order.

    A trailing comment that is a literal, as in `# ["a"]` or `# returns "a"`, must equal its line's value.
    """
    variables, values = {}, []
    for statement in ast.parse(code).body:
        if not isinstance(statement, ast.Expr):
            exec(compile(ast.Module([statement], []), "<snippet>", "exec"), variables)
            continue
        value = eval(compile(ast.Expression(statement.value), "<snippet>", "eval"), variables)
        values.append(value)
        line = code.splitlines()[statement.end_lineno - 1]
        comment = line.partition("  # ")[2].removeprefix("returns ")
        try:
            expected = ast.literal_eval(comment)
        except SyntaxError, ValueError:  # the comment is prose
            continue
        assert value == expected, f"{line}: got {value!r}"
    return variables, values
