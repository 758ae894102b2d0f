"""Passes a value between the driver and a task. Its arrays go through the store, being too large for an engine."""

import io
import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter


class _ContiguousPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """NumPy pickles a strided array in band, which would send it through the engine."""
        if type(value) is np.ndarray and not (value.flags.c_contiguous or value.flags.f_contiguous):
            return np.ascontiguousarray(value).__reduce_ex__(5)
        return super().reducer_override(value)


@dataclass(frozen=True)
class StoredValue:
    """The pickle travels through the engine, and only raw array buffers are read from the store."""

    pickled: bytes
    buffers_file: StoredFile

    @classmethod
    def write(cls, value: Any, writer: ArtifactWriter) -> StoredValue:
        buffers: list[pickle.PickleBuffer] = []
        pickled = io.BytesIO()
        _ContiguousPickler(pickled, protocol=5, buffer_callback=buffers.append).dump(value)
        arrays = {str(index): np.frombuffer(buffer.raw(), np.uint8) for index, buffer in enumerate(buffers)}
        arrays["count"] = np.array(len(buffers))
        return cls(
            pickled.getvalue(), writer.create_child_writer().write("buffers", serialize_arrays(arrays), bulk=True)
        )

    def read(self) -> Any:
        arrays = read_arrays(self.buffers_file)
        return pickle.loads(self.pickled, buffers=[arrays[str(index)] for index in range(int(arrays["count"]))])
