"""Run with `python3 -m unittest discover benches`."""

import tempfile
import unittest
from pathlib import Path

from wardbench import process, report, runner, targets
from wardbench.process import Failure
from wardbench.results import Results, Series

CASE = "snapshots/kernel"


def results(phase: str, **values: list[float]) -> Results:
    made = Results({"cores": "2"})
    for contender, samples in values.items():
        made.outcome(CASE, contender.replace("_", "-")).phases[phase] = Series("s", samples)
    return made


def verdicts(of: Results) -> dict[str, tuple[float | None, bool]]:
    return {v.subject: (v.value, v.met) for v in targets.judge(of) if v.met is not None}


class TargetTests(unittest.TestCase):
    def test_medians_are_judged_against_each_peer(self) -> None:
        measured = results("snapshot", wardfs=[1, 2, 90], sandfs=[4], shadow_git=[58])
        expected = {
            f"{CASE} snapshot: speed over sandfs": (2, True),
            f"{CASE} snapshot: speed over shadow-git": (29, False),
        }
        self.assertEqual(verdicts(measured), expected)

    def test_the_best_peer_is_the_fastest_that_did_not_fail(self) -> None:
        measured = results("rollback", wardfs=[1], sandfs=[5], shadow_git=[20])
        self.assertEqual(verdicts(measured), {f"{CASE} rollback: speed over sandfs": (5, False)})
        measured.outcome(CASE, "sandfs").failure = "wrong bytes"
        subject = f"{CASE} rollback: speed over shadow-git (without sandfs)"
        self.assertEqual(verdicts(measured), {subject: (20, True)})
        self.assertIn("sandfs FAILED", report.markdown(measured))

    def test_a_total_needs_every_phase(self) -> None:
        self.assertIsNone(results("snapshot", wardfs=[1]).median(CASE, "wardfs", "snapshot", "x"))


class ResultsTests(unittest.TestCase):
    def test_a_merge_into_a_file_replaces_only_what_was_measured_again(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "results.json")
            results("snapshot", wardfs=[9, 9], sandfs=[4]).save(path)
            merged = Results.load(path)
        merged.merge(results("snapshot", wardfs=[1]))
        merged.merge(results("rollback", wardfs=[2]))
        self.assertEqual(merged.median(CASE, "wardfs", "snapshot", "rollback"), 3)
        self.assertEqual(merged.median(CASE, "sandfs", "snapshot"), 4)

    def test_another_machine_is_refused(self) -> None:
        with self.assertRaisesRegex(Failure, "another machine"):
            results("snapshot").merge(Results({"cores": "64"}))


class RunnerTests(unittest.TestCase):
    def test_the_order_rotates_and_the_slow_run_less(self) -> None:
        (job,) = runner.plan(["builds"], ["rust"], [], ["ext4", "wardfs", "loggedfs"], None)
        order = " ".join(name for _, name in job.turns())
        self.assertEqual(order, "ext4 wardfs loggedfs wardfs ext4 ext4 wardfs")

    def test_a_suites_cases_take_turns(self) -> None:
        jobs = runner.plan(["builds", "large"], ["rust", "kernel", "edit"], [], ["wardfs"], 2)
        order = " ".join(job.case.name for job, _, _ in runner.schedule(jobs))
        self.assertEqual(order, "rust kernel rust kernel edit edit")

    def test_a_misspelt_phase_is_refused(self) -> None:
        with self.assertRaisesRegex(Failure, "nothing to run for grepp"):
            runner.plan(["files"], [], ["untar", "grepp"], [], None)

    def test_a_failed_command_says_why(self) -> None:
        with self.assertRaisesRegex(Failure, "exited with 3: broken"):
            process.run("sh", "-c", "echo broken >&2; exit 3")
