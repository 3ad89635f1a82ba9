"""Score a Spark DataFrame in local mode: python examples/spark_predict.py

Needs Java 17 or later, and: pip install 'tensorbind[batch]' pyspark pandas
"""

import os
import sys
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from tensorbind.batch import Predictor

DIGITS = Path(__file__).resolve().parent / "digits"


def local_spark():
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    return (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .getOrCreate()
    )


def main():
    images = np.load(DIGITS / "images.npy")
    rows = [(row, images[row % len(images)].tolist()) for row in range(1000)]
    # Spark runs a task on each core, so each needs only one thread.
    predictor = Predictor(DIGITS / "model", keep="id", threads=1)

    with local_spark() as spark:
        frame = spark.createDataFrame(rows, "id long, image array<array<float>>")
        # Spark wants the result's schema beforehand, and a scored sample has it.
        schema = from_arrow_schema(predictor(frame.limit(8).toArrow()).schema)
        scored = frame.mapInArrow(predictor.map_batches, schema)

        scored.orderBy("id").show(len(images), truncate=50)
        print(scored.count(), "rows scored")


if __name__ == "__main__":
    main()
