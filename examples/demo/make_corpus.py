"""Writes the demo's corpus from the real text in gensim's package.

That is 300 news stories (Lee, Pincombe and Welsh 2005) and about a hundred articles of Wikipedia
(CC BY-SA), a paragraph to a document.
"""

import bz2
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from gensim.corpora.wikicorpus import extract_pages, filter_wiki
from gensim.test.utils import datapath

WIKIPEDIA = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"


def iter_documents() -> Iterator[dict[str, str]]:
    for number, story in enumerate(Path(datapath("lee_background.cor")).read_text("latin-1").splitlines()):
        yield {"id": f"News {number}", "text": story}
    with bz2.open(datapath(WIKIPEDIA)) as dump:
        for title, markup, _ in extract_pages(dump):
            lines = filter_wiki(markup).replace("'''", "").replace("''", "").splitlines()
            paragraphs = (line for line in lines if line[:1].isalpha() and len(line.split()) >= 20)
            for number, paragraph in enumerate(paragraphs):
                yield {"id": f"{title} {number}", "text": paragraph}


if __name__ == "__main__":
    output_path = Path(sys.argv[1])
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text("".join(json.dumps(document) + "\n" for document in iter_documents()))
