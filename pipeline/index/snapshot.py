"""A shard saved as a ZIP file, in a folder or at a URI, so that a restart need not rebuild it."""

import io
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import faiss
import orjson
from pyarrow import fs

from pipeline.files.tables import open_location
from pipeline.index.faiss_scope import FaissScope
from pipeline.index.shard import Shard
from pipeline.keys import DIGEST_BYTES
from pipeline.tasks import describe, log

FORMAT = 1
SUFFIX = ".snapshot"
LENGTH_BYTES = 4
ABANDONED_SECONDS = 24 * 3600


class Snapshots:
    def __init__(self, location: str, name: str) -> None:
        self._files, self._folder = open_location(location)
        self._path = f"{self._folder}/{name}{SUFFIX}"

    def save(self, shard: Shard) -> None:
        self._files.create_dir(self._folder)
        partial = f"{self._path}.{uuid.uuid4().hex}"
        try:
            with self._files.open_output_stream(partial) as file:
                _write(shard, file)
            self._files.move(partial, self._path)
        except Exception:
            with suppress(OSError):
                self._files.delete_file(partial)
            raise
        self._remove_abandoned()

    def load(self) -> Shard | None:
        """None if there is none, or if it is damaged."""
        try:
            with self._files.open_input_file(self._path) as file:
                return _read(file)
        except FileNotFoundError:
            return None
        except Exception as error:  # damage can surface as nearly anything
            log.warning("The snapshot %s is unusable, so the store is read instead: %s", self._path, describe(error))
            return None

    def _remove_abandoned(self) -> None:
        """Files of other embedders and shard counts, and half-written ones, that nobody has touched for a day."""
        now = self._files.get_file_info(self._path).mtime
        layout = self._path.rsplit("/", 1)[1].split("-")
        for file in self._files.get_file_info(fs.FileSelector(self._folder)):
            parts = file.base_name.split("-")
            in_use = parts[0] == layout[0] and parts[-1] == layout[-1]
            if SUFFIX in file.base_name and not in_use and (now - file.mtime).total_seconds() > ABANDONED_SECONDS:
                with suppress(FileNotFoundError):
                    self._files.delete_file(file.path)


def _write(shard: Shard, file: IO[bytes]) -> None:
    indexed = {scope.hex(): [sorted(index.tombstones), index.trained_at] for scope, index in shard.indexed.items()}
    about = {"format": FORMAT, "store_id": shard.store_id, "seq": shard.seq, "vector_bytes": shard.vector_bytes}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("shard.json", orjson.dumps(about | {"indexed": indexed}))
        with io.BufferedWriter(archive.open("tiny", "w", force_zip64=True), 2**20) as member:
            for scope, packed in shard.tiny.items():
                member.write(scope + len(packed).to_bytes(LENGTH_BYTES, "little") + packed)
        for scope, index in shard.indexed.items():
            with archive.open(scope.hex(), "w", force_zip64=True) as raw:
                faiss.write_index(index.index, faiss.PyCallbackIOWriter(raw.write))


def _read(file: Any) -> Shard:
    with zipfile.ZipFile(file) as archive:
        about = orjson.loads(archive.read("shard.json"))
        if about["format"] != FORMAT or archive.testzip():  # before FAISS, which can crash on damaged input
            raise zipfile.BadZipFile
        shard = Shard(about["store_id"])
        shard.seq, shard.vector_bytes = about["seq"], about["vector_bytes"]
        with archive.open("tiny") as member:
            shard.tiny = dict(_tiny_scopes(member))
        for name, (tombstones, trained_at) in about["indexed"].items():
            with archive.open(name) as member:
                index = faiss.read_index(faiss.PyCallbackIOReader(member.read))
            shard.indexed[bytes.fromhex(name)] = FaissScope(index, tombstones, trained_at)
    return shard


def _tiny_scopes(member: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    while scope := member.read(DIGEST_BYTES):
        yield scope, member.read(int.from_bytes(member.read(LENGTH_BYTES), "little"))
