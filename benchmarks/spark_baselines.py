"""Hand-written Spark jobs. TEXT is tokenized, with one document per line, and JSONL has `id` and `text`.

python spark_baselines.py count TEXT OUTPUT WORDS WINDOW
python spark_baselines.py word2vec TEXT OUTPUT MIN_COUNT WINDOW
python spark_baselines.py model2vec JSONL OUTPUT
"""

import os
import sys

import joblib
from pyspark.ml.feature import Word2Vec
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sql

CPU_COUNT = joblib.cpu_count()
STATIC_MODEL = "minishlab/potion-base-8M"


def count_cooccurrences(documents: DataFrame, output: str, vocabulary_size: int, window: int) -> None:
    """Explode the pairs and group them. Like Lexloom, it stores each pair of mirrored cells once."""
    order = [sql.desc("count"), "word"]
    vocabulary = (
        documents.select(sql.explode("words").alias("word"))
        .groupBy("word")
        .count()
        .orderBy(*order)
        .limit(vocabulary_size)
    )
    ids = vocabulary.select("word", sql.row_number().over(Window.orderBy(*order)).alias("id")).cache()
    cells = None
    for distance in range(1, window + 1):
        length = sql.greatest(sql.size("words") - distance, sql.lit(0))
        first, second = sql.slice("words", 1, length), sql.slice("words", distance + 1, length)
        pairs = documents.select(sql.inline(sql.arrays_zip(first.alias("first"), second.alias("second"))))
        pairs = pairs.withColumn("weight", sql.lit(1 / distance))
        cells = cells.union(pairs) if cells else pairs
    for position in "first", "second":
        cells = cells.join(sql.broadcast(ids.toDF(position, f"{position}_id")), position)
    cell = [sql.greatest("first_id", "second_id").alias("row"), sql.least("first_id", "second_id").alias("column")]
    cells.groupBy(*cell).agg(sql.sum("weight").alias("count")).write.parquet(output)


def train_word2vec(documents: DataFrame, output: str, min_count: int, window: int) -> None:
    settings = {"vectorSize": 300, "minCount": min_count, "windowSize": window, "numPartitions": CPU_COUNT, "seed": 0}
    model = Word2Vec(inputCol="words", **settings).fit(documents)
    vectors = model.getVectors().selectExpr("word", "vector").collect()
    with open(output, "w", encoding="utf-8") as file:
        file.writelines(f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors)


def embed_with_model2vec(documents: DataFrame, output: str) -> None:
    from huggingface_hub import snapshot_download

    model_directory = snapshot_download(STATIC_MODEL, allow_patterns=["*.json", "model.safetensors"])

    def embed_batches(batches):
        import pyarrow as pa
        from model2vec import StaticModel

        model = StaticModel.from_pretrained(model_directory)
        for batch in batches:
            vectors = model.encode(batch["text"].to_pylist())
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), model.dim).cast(pa.list_(pa.float32()))
            yield pa.record_batch({"id": batch["id"], "vector": column})

    # Vectors do not compress, so both options only save time.
    writer = documents.mapInArrow(embed_batches, "id string, vector array<float>").write
    writer.option("parquet.enable.dictionary", "false").parquet(output, compression="none")


def main(job: str, text: str, output: str, *numbers: str) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.memory": "10g",
        "spark.driver.maxResultSize": "0",
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": str(8 * CPU_COUNT),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master(f"local[{CPU_COUNT}]").config(map=settings).getOrCreate() as spark:
        if job == "model2vec":
            embed_with_model2vec(spark.read.json(text, "id string, text string"), output)
            return
        documents = spark.read.text(text).select(sql.split("value", " ").alias("words"))
        {"count": count_cooccurrences, "word2vec": train_word2vec}[job](documents, output, *map(int, numbers))


if __name__ == "__main__":
    main(*sys.argv[1:])
