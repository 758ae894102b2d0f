"""Reads templates from strings."""

from lexloom.poems.templates import Template


def build_template(directory, rules, words="one, two", encoding="utf-8"):
    (directory / "rules.txt").write_bytes(rules.encode(encoding))
    (directory / "words.txt").write_bytes(words.encode(encoding))
    return Template.read(directory / "rules.txt", directory / "words.txt")
