"""Importing, loading and training on a large replay of HalfCheetah's shape, on MinIO."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from machine import describe_machine, memory_mib
from servers import minio_server, new_bucket, serving

from tqcflow.stages import TQCConfig
from tqcflow.stages.config.model import TrainConfig
from tqcflow.stages.engine.opening import open_run
from tqcflow.stages.importing.ingest import import_sources
from tqcflow.stages.importing.source import Options
from tqcflow.stages.store.files import RemoteStore
from tqcflow.stages.store.run import Run
from tqcflow.stages.train.replay import row_types

GROUP = 50_000


def write_log(path: Path, rows: int) -> None:
    rng, t = np.random.default_rng(0), np.arange(GROUP) % 1000

    def group() -> pa.Table:
        obs, actions = rng.random((GROUP + 1, 17), np.float32), rng.random((GROUP, 6), np.float32)
        vectors = {"obs": obs[:-1], "new_obs": obs[1:], "actions": actions}
        lists = {
            k: pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]) for k, x in vectors.items()
        }
        return pa.table({**lists, "rewards": rng.random(GROUP), "truncateds": t == 999})

    with pq.ParquetWriter(path, group().schema, compression="none", use_dictionary=False) as writer:
        for _ in range(rows // GROUP):
            writer.write_table(group())


def importing(run: str, config: TQCConfig, log: Path) -> tuple[float, float]:
    began = time.perf_counter()
    import_sources(*open_run(config, run), [str(log)], Options())
    return time.perf_counter() - began, memory_mib("VmHWM")


def training(run: str, rounds: int, cache: str = "") -> tuple[list[dict[str, float]], int, float]:
    """Each train stage's laps, the sample files fetched, and the process's peak memory."""
    os.environ["TQCFLOW_CACHE"], paths, read = cache, [], RemoteStore._read
    RemoteStore._read = lambda store, path: paths.append(path) or read(store, path)
    with TQCConfig().build(run) as algorithm:
        for _ in range(rounds):
            algorithm.train()
    laps = [own.train.seconds for own in Run.existing(run).state.rounds][-rounds:]
    return laps, sum(path.startswith("samples/") for path in paths), memory_mib("VmHWM")


def alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(rows: int, folder: Path) -> dict[str, str]:
    run, log, cache = f"{new_bucket()}/run", folder / "log.parquet", str(folder / f"cache-{rows}")
    config = TQCConfig().environment("HalfCheetah-v5").training(replay_capacity=rows, updates=300)
    write_log(log, rows)
    seconds, import_peak = alone(importing, run, config.evaluation(every=100), log)
    _, _, first_peak = alone(training, run, 1, cache)
    (cached,), fetched, _ = alone(training, run, 1, cache)
    (cold, *warm), files, peak = alone(training, run, 6)
    (spaces,) = Run.existing(run).state.spaces.values()
    arrays = rows * sum(kind.itemsize for kind in row_types(spaces, TrainConfig()).values()) / 2**20
    return {
        "import": f"{seconds:.0f} s, in {import_peak:,.0f} MiB",
        "the replay's arrays": f"{arrays:,.0f} MiB",
        "peak memory of training": f"{max(peak, first_peak):,.0f} MiB",
        "its bound, 1.5 × the arrays + 1 GiB": f"{1.5 * arrays + 1024:,.0f} MiB",
        "a cold load": f"{cold['load']:.1f} s, {files - len(warm)} files fetched",
        "a cached load": f"{cached['load']:.1f} s, {fetched} fetched",
        "a warm train stage of 300 updates": f"{statistics.median(x['total'] for x in warm):.2f} s",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[10**6, 10**7])
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name, serving(Path(name), AWS_ENDPOINT_URL=minio_server):
        columns = [measure(rows, Path(name)) for rows in sizes]
    print(f"On {describe_machine()}:\n\n| rows | {' | '.join(f'{n:,}' for n in sizes)} |")
    print("|---" * (len(sizes) + 1) + "|")
    for label in columns[0]:
        print(f"| {label} | {' | '.join(column[label] for column in columns)} |")


if __name__ == "__main__":
    main()
