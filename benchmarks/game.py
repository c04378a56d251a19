"""The game's speed per second of CPU time, or with --memory how the memory of `generate` grows with the count."""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import gymnasium
import psutil

from mvalign.game import GameContrasts, timeline
from mvalign.game.generate import generate


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def generating(count: int, size: int, clips: bool = False) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds(lambda: generate(GameContrasts(count, size=size), folder, clips=clips))


def drawing(count: int) -> None:
    for _ in iter(GameContrasts(count, stream="training")):
        pass


def stepping(obs_type: str, steps: int) -> None:
    env = gymnasium.make("mvalign/Battle-v0", obs_type=obs_type)
    env.reset(seed=0)
    for step in range(steps):
        _, _, terminated, truncated, _ = env.step(step % 5)
        if terminated or truncated:
            env.reset()


def peak_memory(count: int) -> int:
    """The most resident bytes of this process while it generates."""
    process, done, peak = psutil.Process(), threading.Event(), 0

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.2):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    generating(count, 64)
    done.set()
    return max(peak, process.memory_info().rss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, nargs="+", metavar="COUNT", help="such as 1000 100000")
    if counts := parser.parse_args().memory:
        for count in counts:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                print(f"{count:,} contrasts: {fresh.submit(peak_memory, count).result() / 2**20:.0f} MiB", flush=True)
        return
    print(f"GameContrasts, in memory: {3000 / seconds(lambda: drawing(3000)):,.0f} contrasts/s")
    print(f"generate --size 64: {1000 / generating(1000, 64):,.0f} contrasts/s")
    print(f"generate --size 512: {100 / generating(100, 512):,.0f} contrasts/s")
    print(f"generate --clips: {3 * 2 * timeline.TICKS / timeline.FPS / generating(3, 512, clips=True):.1f} x real time")
    print(f"Battle-v0, state: {50_000 / seconds(lambda: stepping('state', 50_000)):,.0f} steps/s, with resets")
    print(f"Battle-v0, pixels: {4000 / seconds(lambda: stepping('pixels', 4000)):,.0f} steps/s, with resets")


if __name__ == "__main__":
    main()
