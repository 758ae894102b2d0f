"""The thesis's grid: 100 to 1,200 generated documents, each in 5, 7 and 10 topics. The last poem is printed."""

from lexloom.poems.composing import compose, sentence_topics
from lexloom.poems.templates import Template

print("Documents  Topics  Sentences  Above 0.5  Coherence  Title")
for document_count in 100, 300, 600, 1200:
    documents = list(Template.read().documents(document_count))
    for topic_count in 5, 7, 10:
        space = sentence_topics(documents, dim=topic_count)
        poem, confident_fraction = compose(space), (space.mixtures.max(axis=1) >= 0.5).mean()
        print(
            f"{document_count:9} {topic_count:7} {len(space.mixtures):10} {confident_fraction:10.0%}",
            f"{poem.goals['coherence']:10.2f}  {poem.title}",
        )
print(f"\n{poem}")
