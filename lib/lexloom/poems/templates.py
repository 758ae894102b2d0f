"""Generates documents from a context-free template and a word list."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import regex

from lexloom.errors import InputError, format_suggestion
from lexloom.tabular.row_parser import split_line
from lexloom.text.files import read_content_lines

DEFAULT_TEMPLATE_PATH = Path(__file__).with_name("template.txt")
DEFAULT_WORD_LIST_PATH = Path(__file__).with_name("words.txt")
START_RULE = "document"
MAX_RULES = 1000
MAX_DOCUMENTS = 100_000
MAX_TOTAL_CHARACTERS = 200_000_000
MAX_EXPECTED_DOCUMENT_CHARACTERS = 100_000

_NAME = r"[\w-]+"
_RULE = regex.compile(rf"(?:({_NAME})\s*:|\|)(.*)")
_HEADING = regex.compile(rf"\[\s*({_NAME})\s*(?::\s*({_NAME})\s*)?\]")
_RULE_REFERENCE = regex.compile(rf"\{{\s*({_NAME})\s*\}}")
_FIRST_LETTER = regex.compile(r"(?:^|[.!?]\s+)\w")

Production = list[str]  # literal text at even indices and rule names at odd indices; the length is odd
Rules = dict[str, list[Production]]


@dataclass(frozen=True)
class Template:
    """A context-free grammar for each theme. Create an instance with `read`."""

    themes: list[Rules]  # each document uses a single theme

    @classmethod
    def read(cls, template: Path = DEFAULT_TEMPLATE_PATH, words: Path = DEFAULT_WORD_LIST_PATH) -> Self:
        """Parse and validate a template and a word list. Both default to the files in this package.

        Args:
            template: A file of rules, each written as `name: choice | choice`. Expansion starts at `document`.
            words: A file of word lists, each under a heading `[name]` or `[name: theme]`.

        Raises:
            InputError: A file is unreadable or malformed, a rule is undefined, or the expected length of a document
                is infinite or above 100,000 characters.
        """
        rules = _read_rules(template)
        word_lists = _read_word_lists(words)
        if START_RULE not in rules:
            raise InputError(f"{template} has no rule named {START_RULE}, which is the start rule.")
        shared_lists = word_lists.pop(None, {})
        themes = []
        for theme, theme_lists in word_lists.items() or [(None, {})]:
            theme_rules = _merge_rules(rules, shared_lists, theme_lists)
            try:
                _validate_rules(theme_rules)
            except InputError as error:
                location = f"{template}, with the theme {theme}" if theme else template
                raise InputError(f"{location}: {error}") from error
            themes.append(theme_rules)
        return cls(themes)

    def documents(self, count: int, seed: int = 0) -> Iterator[str]:
        """Yield `count` random documents. For a fixed `seed`, a smaller `count` yields a prefix of the sequence.

        Raises:
            InputError: `count` is not from 1 to 100,000, or the documents exceed 200,000,000 characters in total.
        """
        if not 1 <= count <= MAX_DOCUMENTS:
            raise InputError(f"documents must be from 1 to {MAX_DOCUMENTS:,}, got {count}.")
        rng = random.Random(seed)
        character_count = 0
        for _ in range(count):
            document = _generate_document(rng.choice(self.themes), rng)
            yield document
            character_count += len(document)
            if character_count > MAX_TOTAL_CHARACTERS:
                raise InputError(
                    f"The {count:,} documents exceed the limit of {MAX_TOTAL_CHARACTERS:,} characters in total. "
                    "Lower the document count."
                )


def _generate_document(rules: Rules, rng: random.Random) -> str:
    fragments = []
    stack = [(True, START_RULE)]
    while stack:
        is_rule_name, symbol = stack.pop()
        if is_rule_name:
            production = rng.choice(rules[symbol])
            stack += reversed([(bool(index % 2), child) for index, child in enumerate(production)])
        else:
            fragments.append(symbol)
    text = " ".join("".join(fragments).split())
    return _FIRST_LETTER.sub(lambda match: match[0].upper(), text)


def _read_rules(path: Path) -> Rules:
    rules: Rules = {}
    name = None
    for line_number, line in read_content_lines(path):
        match = _RULE.fullmatch(line.strip())
        if match and match[1]:  # a line that starts with | continues the previous rule
            name = match[1]
        if not match or not name:
            raise InputError(f"{path}, line {line_number}: expected `name: choice | choice`, or `| choice` after it.")
        productions = [_RULE_REFERENCE.split(choice.strip()) for choice in match[2].split("|") if choice.strip()]
        if any("{" in symbol or "}" in symbol for production in productions for symbol in production):
            raise InputError(f"{path}, line {line_number}: braces must enclose the name of a rule, as in {{noun}}.")
        rules.setdefault(name, []).extend(productions)
    return rules


def _read_word_lists(path: Path) -> dict[str | None, Rules]:
    """Return the word lists by theme, with None for shared lists. Words before any heading form the list `word`."""
    word_lists: dict[str | None, Rules] = {}
    name, theme = "word", None
    for line_number, line in read_content_lines(path):
        if heading := _HEADING.fullmatch(line.strip(",;\t")):
            name, theme = heading.groups()
        elif line.startswith("["):
            raise InputError(f"{path}, line {line_number}: expected a heading like [noun] or [noun: sea].")
        else:
            delimiter = next((character for character in "\t;" if character in line), ",")
            words = filter(None, map(str.strip, split_line(line, delimiter)))
            word_lists.setdefault(theme, {}).setdefault(name, []).extend([word] for word in words)
    return word_lists


def _merge_rules(*rule_sets: Rules) -> Rules:
    merged: Rules = {}
    for rules in rule_sets:
        for name, productions in rules.items():
            merged.setdefault(name, []).extend(productions)
    return merged


def _list_references(productions: list[Production]) -> list[str]:
    return [name for production in productions for name in production[1::2]]


def _find_reachable_rules(rules: Rules) -> list[str]:
    """Return the names that are reachable from `START_RULE`, in breadth-first order."""
    names = [START_RULE]
    for name in names:  # `names` is also the queue
        names += dict.fromkeys(child for child in _list_references(rules.get(name, [])) if child not in names)
        if len(names) > MAX_RULES:
            raise InputError(f"the number of reachable rules exceeds the limit of {MAX_RULES:,}.")
    return names


def _validate_rules(rules: Rules) -> None:
    """Check that all reachable rules are defined, and that the expected document length is within the limit."""
    from scipy.sparse.csgraph import connected_components

    names = _find_reachable_rules(rules)
    if undefined := [name for name in names if not rules.get(name)]:
        defined = [name for name in rules if rules[name]]
        hint = format_suggestion(undefined[0], defined) if len(undefined) == 1 else ""
        references = ", ".join(f"{{{name}}}" for name in undefined[:30])
        raise InputError(f"no rule or word list defines {references}. {hint}".strip())

    # Expansion is a branching process: offspring[i, j] is the expected number of references from rule i to rule j.
    # Its expected size is finite if each strongly connected component has a spectral radius below 1.
    index_by_name = {name: index for index, name in enumerate(names)}
    offspring = np.zeros((len(names), len(names)))
    for index, name in enumerate(names):
        children = [index_by_name[child] for child in _list_references(rules[name])]
        np.add.at(offspring[index], children, 1 / len(rules[name]))
    component_count, component_labels = connected_components(offspring > 0, connection="strong")
    for component in range(component_count):
        indices = np.flatnonzero(component_labels == component)
        spectral_radius = np.abs(np.linalg.eigvals(offspring[np.ix_(indices, indices)])).max()
        if spectral_radius > 1 - 1e-9:
            raise InputError(f"the rule {names[indices[0]]} may not terminate. Add non-recursive choices to it.")

    literal_lengths = [1 + np.mean([sum(map(len, production[::2])) for production in rules[name]]) for name in names]
    expected_length = np.linalg.solve(np.eye(len(names)) - offspring, literal_lengths)[0]
    if not 0 < expected_length <= MAX_EXPECTED_DOCUMENT_CHARACTERS:
        raise InputError(
            f"the expected document length exceeds the limit of {MAX_EXPECTED_DOCUMENT_CHARACTERS:,} characters."
        )
