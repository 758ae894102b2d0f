"""Times a cached run over 2,000 shards, `pull` and `gc`, with 30 ms added to each request to S3.

It needs AWS_ENDPOINT_URL and MLFLOW_TRACKING_URI, such as those of `make cluster`.
"""

import argparse
import json
import os
import select
import socket
import socketserver
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from corpora import sample_passages
from corpus_embedding import SHORT_LENGTHS, create_pipeline, print_measurement
from measure import get_data_directory, measure_command

from lexloom_registry.storage.concurrency import map_requests
from lexloom_registry.storage.factory import parse_location

DELAY_SECONDS = 0.03
DOCUMENTS_PER_SHARD = 20
# 2,000 shards of the default size would be 64 GB. With this size, each small file is a shard.
CLI_SCRIPT = """
from lexloom_jobs.cli.main import main
from lexloom_jobs.corpus import shards
shards.SHARD_BYTES = 1 << 14
main()
"""


class DelayingProxy(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size, request_count = True, 1024, 0

    def __init__(self, target_uri: str) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._target = urlsplit(target_uri)
        self.uri = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client: socket.socket, _: object) -> None:
        with socket.create_connection((self._target.hostname, self._target.port)) as target:
            for connection in client, target:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peers, last_sender = {client: target, target: client}, target
            while data := (sender := select.select(list(peers), [], [])[0][0]).recv(1 << 16):
                if sender is client and last_sender is target:  # a round trip begins
                    self.request_count += 1
                    time.sleep(DELAY_SECONDS)
                peers[sender].sendall(data)
                last_sender = sender


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=2000)
    parser.add_argument("--bucket", default="lexloom")
    parser.add_argument("--work", type=Path, help="A directory that caches the space.")
    options = parser.parse_args()
    name = f"bench-{uuid.uuid4().hex[:8]}"
    root = parse_location(f"s3://{options.bucket}/{name}")
    texts = sample_passages(get_data_directory("enwiki"), options.shards * DOCUMENTS_PER_SHARD, SHORT_LENGTHS)

    def write_shard(shard: int) -> None:
        records = ({"id": index, "text": texts[index]} for index in range(shard, len(texts), options.shards))
        (root / f"corpus/{shard}.jsonl").write("\n".join(map(json.dumps, records)).encode())

    map_requests(write_shard, range(options.shards))
    with tempfile.TemporaryDirectory() as directory:
        pipeline_path = Path(directory, "pipeline.yaml")
        pipeline = create_pipeline((options.work or Path(directory)).resolve(), root / "corpus")
        pipeline_path.write_text(json.dumps(pipeline | {"name": name}))

        def run_command(*arguments: object):
            return measure_command([sys.executable, "-c", CLI_SCRIPT, *map(str, arguments), "--store", f"{root}/store"])

        print_measurement("First run, without the delay", run_command("run", pipeline_path))
        proxy = DelayingProxy(os.environ["AWS_ENDPOINT_URL"])
        os.environ["AWS_ENDPOINT_URL"] = proxy.uri
        for arguments in ["run", pipeline_path], ["pull", f"{name}-docs", Path(directory, "pulled")], ["gc"]:
            proxy.request_count = 0
            measurement = run_command(*arguments)
            print_measurement(f"{arguments[0]}, {proxy.request_count:,} requests", measurement)


if __name__ == "__main__":
    main()
