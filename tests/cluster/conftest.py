import itertools
import json
import os
import signal
import subprocess

import numpy as np
import pytest
from support.ranks import ranks_of
from support.serving import PATIENCE, Server


@pytest.fixture
def spread_logits(mpirun, build_folder, home):
    """spread_logits(count, jobs) runs them on `count` ranks, and joins their logits. See runtime/logits_driver.cpp."""

    def run(count, jobs):
        command = [*mpirun, "-np", str(count), build_folder / "logits_driver", json.dumps(jobs, default=str)]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
        assert result.returncode == 0, result.stderr.decode()
        return np.frombuffer(result.stdout, np.float32)

    return run


class SpreadServer(Server):
    def stop(self):
        """Signals rank 0 itself, since mpirun kills the ranks a second after it passes a signal on."""
        if self.process.poll() is None:
            os.kill(ranks_of(self.process)[0], signal.SIGTERM)
            assert self.process.wait(PATIENCE) == 0, self.log[-3000:]


@pytest.fixture
def serve_spread(build_folder, tmp_path, home):
    started, numbers = [], itertools.count()

    def start(launcher, *words):
        log = tmp_path / f"{next(numbers)}.log"
        started.append(SpreadServer(build_folder / "samovar", ["-t", 1, "-c", 4096, *words], log, launcher=launcher))
        return started[-1]

    yield start
    for server in started:
        server.stop()
