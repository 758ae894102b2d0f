"""The records of a table's syncs, in a subdirectory of the table, which is dropped with it.

`merge_insert` can set no metadata, and a tag is a separate write. So a sync first writes its record under a new number,
and then commits rows that carry the number. The highest number in the rows selects the record that is in effect.
"""

from contextlib import suppress

from lexloom_registry.storage.location import Location
from lexloom_registry.syncing.record import SyncRecord


class Journal:
    def __init__(self, table_directory: Location) -> None:
        self._directory = table_directory / "_lexloom"

    def list_numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name, _ in self._directory.walk(lambda subdirectory: False))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def read(self, number: int) -> SyncRecord | None:
        with suppress(FileNotFoundError):
            return SyncRecord.parse(self._get_location(number).read())
        return None

    def append(self, record: SyncRecord) -> int:
        number = max(self.list_numbers(), default=0) + 1
        self._get_location(number).write(record.model_dump_json().encode())
        return number

    def _get_location(self, number: int) -> Location:
        return self._directory / f"{number}.json"
