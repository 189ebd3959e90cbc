import subprocess
import sys

LOGGING = """
import gc
import backtrader as bt

class Logging(bt.Strategy):
    def start(self):
        self.log = open("log.txt", "w")

    def stop(self):
        self.log.write("done")
        gc.collect()  # as in a long run, whose objects grow too old for the frequent collections
"""


def test_a_file_that_a_class_leaves_open_is_flushed(tmp_path):
    (tmp_path / "mine.py").write_text(LOGGING)
    (tmp_path / "strategies.yaml").write_text(
        "strategies:\n  own: {class: mine.py:Logging, data: {sample: AAPL}}\n"
    )
    command = [sys.executable, "-m", "foretrade.engine.cli", "backtest"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "log.txt").read_text() == "done"
