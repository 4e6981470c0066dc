"""The default backend's errors at this machine's default precision, against those in float32."""

from dataclasses import dataclass

import pandas as pd

from coala_lib.corpora.librispeech import load_split
from coala_lib.encoders.device import get_precision
from coala_lib.entities import ListRecipe
from coala_lib.evaluation.harm import compute_added_errors
from coala_lib.evaluation.runner import Evaluation, evaluate
from coala_lib.metrics.bootstrap import compute_interval
from coala_lib.reports.benchmarks import measurement
from coala_lib.transcribing.recognizer import Recognizer


@dataclass(frozen=True)
class PrecisionBenchmark:
    split: str = "test-other"
    utterances: int = 300
    distractors: int = 5000

    def run(self) -> dict[str, pd.DataFrame]:
        evaluations = {
            name: measurement.run_in_subprocess(self.evaluate_default, variables={"COALA_PRECISION": name})
            for name in ("float32", str(get_precision()).removeprefix("torch."))
        }
        rows = []
        for name, evaluation in evaluations.items():
            row = {"precision": name} | evaluation.summary() | {"rare_errors": evaluation.errors.biased.errors}
            for rate in ("wer", "b_wer"):
                added = compute_added_errors(evaluations["float32"], [evaluation], rate)[:, 0]
                row |= compute_interval(f"{rate}_change", added)
            rows.append(row)
        return measurement.save_tables(self, self.split, precision=pd.DataFrame(rows))

    def evaluate_default(self) -> Evaluation:
        split = load_split(self.split).sample(self.utterances)
        return evaluate(Recognizer.load().system, split, ListRecipe(self.distractors))
