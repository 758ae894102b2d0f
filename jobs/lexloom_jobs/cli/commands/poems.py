"""Commands that compose poems and generate their source text."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.common import (
    JsonOption,
    StoreOption,
    open_space_with_attribute,
    print_result,
)
from lexloom_jobs.cli.corpus_options import (
    EncodingOption,
    FormatOption,
    HeaderOption,
    QuotingOption,
    TextFieldOption,
    UnitOption,
    translate_setting_errors,
)

if TYPE_CHECKING:
    from lexloom.poems.composing import Poem

app = typer.Typer()

_DEFAULT_DOCUMENT_COUNT = 600

TemplateOption = Annotated[
    Path | None, typer.Option("--template", help="Context-free template file. Default: the built-in template.")
]
WordListOption = Annotated[
    Path | None, typer.Option("--word-list", help="Word list file for the template. Default: the built-in list.")
]
DocumentCountOption = Annotated[
    int | None,
    typer.Option("--documents", help=f"Number of documents to generate. Default: {_DEFAULT_DOCUMENT_COUNT}."),
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, max=2**31, help="Random seed.")]


@app.command("poem")
def compose_poems(
    reference: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="A topics space with `unit: sentence`.")
    ] = None,
    corpus: Annotated[str | None, typer.Option("--corpus", help="Corpus to take sentences from, without REF.")] = None,
    template_path: TemplateOption = None,
    word_list_path: WordListOption = None,
    document_count: DocumentCountOption = None,
    text_seed: Annotated[
        int | None, typer.Option("--text-seed", min=0, help="Random seed for the generated text. Default: 0.")
    ] = None,
    topic_count: Annotated[
        int | None, typer.Option("--topics", help="Number of topics to fit, without REF. Default: 5.")
    ] = None,
    language: Annotated[
        str | None, typer.Option("--language", help="Language of the text, without REF. Default: english.")
    ] = None,
    topic_index: Annotated[
        int | None, typer.Option("--topic", help="Topic index. Default: random, from --seed.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option("--threshold", help="Minimum topic probability of a line. Default: 0.5.")
    ] = None,
    line_count: Annotated[int | None, typer.Option("--lines", help="Number of lines. Default: 12.")] = None,
    lines_per_stanza: Annotated[int | None, typer.Option("--stanza", help="Lines per stanza. Default: 4.")] = None,
    line_length: Annotated[
        int | None, typer.Option("--line-length", help="Target number of words per line. Default: 6.")
    ] = None,
    reading_level: Annotated[
        float | None, typer.Option("--reading-level", help="Target reading level, as a school grade. Default: 4.")
    ] = None,
    goal_weights: Annotated[
        list[str] | None, typer.Option("--weight", metavar="GOAL=NUMBER", help="Weight of a goal. May be repeated.")
    ] = None,
    collocation_size: Annotated[int, typer.Option("--size", min=2, max=3, help="Words per collocation.")] = 2,
    max_skipped_words: Annotated[
        int, typer.Option("--gap", min=0, max=4, help="Maximum number of intervening words in a collocation.")
    ] = 0,
    measure: Annotated[
        str, typer.Option("--measure", help="Association measure for collocations: pmi or likelihood-ratio.")
    ] = "pmi",
    word_space_reference: Annotated[
        str | None, typer.Option("--words", metavar="REF", help="Space that scores the coherence of lines.")
    ] = None,
    grammar_space_reference: Annotated[
        str | None, typer.Option("--grammar", metavar="REF", help="MPO space that scores the grammar of each line.")
    ] = None,
    poem_count: Annotated[int, typer.Option("--count", min=1, max=1000, help="Number of poems.")] = 1,
    first_seed: SeedOption = 0,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", help="Output directory for poem-SEED.txt.")
    ] = None,
    text_field: TextFieldOption = None,
    unit: UnitOption = None,
    file_format: FormatOption = None,
    encoding: EncodingOption = None,
    header: HeaderOption = None,
    quoting: QuotingOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compose a poem. Its lines are sentences of a topic model, of a corpus, or of generated text."""
    from lexloom.poems.composing import compose, sentence_topics
    from lexloom.poems.settings import PoemSettings
    from lexloom.settings import validate_settings

    poem_settings = _drop_unset(
        topic=topic_index,
        threshold=threshold,
        lines=line_count,
        stanza=lines_per_stanza,
        line_length=line_length,
        reading_level=reading_level,
        goals=_parse_goal_weights(goal_weights or []),
        collocations={"size": collocation_size, "gap": max_skipped_words, "measure": measure},
    )
    validate_settings(PoemSettings, poem_settings)

    generator_options = _drop_unset(
        template=template_path, word_list=word_list_path, documents=document_count, text_seed=text_seed
    )
    corpus_options = _drop_unset(
        text_field=text_field, unit=unit, format=file_format, encoding=encoding, header=header, quoting=quoting
    )
    if reference:
        training_options = _drop_unset(corpus=corpus, topics=topic_count, language=language)
        _reject_options(generator_options | corpus_options | training_options, source="a REF")
    elif corpus:
        _reject_options(generator_options, source="--corpus")
    else:
        _reject_options(corpus_options, source="generated text")

    seeds = range(first_seed, first_seed + poem_count)
    output_paths = [output_directory / f"poem-{seed}.txt" for seed in seeds] if output_directory else []
    _reject_existing_paths(*output_paths)

    word_space = grammar_space = None
    if word_space_reference:
        word_space = open_space_with_attribute("embed", "a space", word_space_reference, store)
    if grammar_space_reference:
        grammar_space = open_space_with_attribute("matrices", "an MPO space", grammar_space_reference, store)

    topic_settings = _drop_unset(dim=topic_count, language=language)
    if reference:
        topic_space = open_space_with_attribute("topics", "a topics space", reference, store)
    elif corpus:
        from lexloom_jobs.corpus.settings_inference import read_corpus

        with translate_setting_errors():
            topic_space = sentence_topics(*read_corpus(corpus, corpus_options, store), **topic_settings)
    else:
        documents = _generate_documents(template_path, word_list_path, document_count, text_seed or 0)
        topic_space = sentence_topics(documents, **topic_settings)

    poems = [
        compose(topic_space, words=word_space, grammar=grammar_space, **poem_settings, seed=seed) for seed in seeds
    ]
    for path, poem in zip(output_paths, poems, strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{poem}\n", "utf-8")
    print_result({"poems": [_serialize_poem(poem) for poem in poems]}, as_json, "\n\n\n".join(map(str, poems)))


@app.command("poem-text")
def write_generated_text(
    output_path: Annotated[Path, typer.Argument(metavar="file", help="Output .txt file.")],
    template_path: TemplateOption = None,
    word_list_path: WordListOption = None,
    document_count: DocumentCountOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Generate a corpus from a template. FILE gets one document per line."""
    _reject_existing_paths(output_path)
    if output_path.suffix.lower() not in ("", ".txt", ".text"):
        raise InputError(f"The output is plain text, so {output_path} should end in .txt.")
    documents = _generate_documents(template_path, word_list_path, document_count, seed)
    output_path.write_text("".join(f"{document}\n" for document in documents), "utf-8")
    result = {"path": str(output_path), "documents": len(documents)}
    print_result(result, as_json, f"Wrote {len(documents):,} documents to {output_path}.")


def _serialize_poem(poem: Poem) -> dict[str, Any]:
    return {
        "title": poem.title,
        "pen_name": poem.pen_name,
        "stanzas": poem.stanzas,
        "topic": poem.topic,
        "goals": poem.goals,
        "sources": poem.sources,
    }


def _drop_unset(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _parse_goal_weights(assignments: list[str]) -> dict[str, float]:
    weights = {}
    for assignment in assignments:
        try:
            goal, weight = assignment.split("=")
            weights[goal] = float(weight)
        except ValueError:
            raise InputError(f"--weight expects GOAL=NUMBER, as in --weight variety=2, got {assignment!r}.") from None
    return weights


def _generate_documents(
    template_path: Path | None, word_list_path: Path | None, document_count: int | None, seed: int
) -> list[str]:
    from lexloom.poems.templates import DEFAULT_TEMPLATE_PATH, DEFAULT_WORD_LIST_PATH, Template

    template = Template.read(template_path or DEFAULT_TEMPLATE_PATH, word_list_path or DEFAULT_WORD_LIST_PATH)
    return list(template.documents(_DEFAULT_DOCUMENT_COUNT if document_count is None else document_count, seed))


def _reject_options(inapplicable_options: dict[str, Any], source: str) -> None:
    if inapplicable_options:
        option_name = next(iter(inapplicable_options)).replace("_", "-")
        raise InputError(f"--{option_name} does not apply to a poem from {source}.")


def _reject_existing_paths(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already, and is not overwritten.")
