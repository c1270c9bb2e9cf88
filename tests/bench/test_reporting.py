import csv
import io

import msgspec
import pytest
from pytest import approx

from replaykit.bench.reporting import build_report
from replaykit.bench.results import Trial
from replaykit.errors import ReplaykitError
from replaykit.render.experiment import experiment_blocks, experiment_csv
from replaykit.render.markdown import to_markdown
from replaykit.transcript.records import Usage


def trial(task, arm, passed=True, tokens=100, cached=None, **more):
    usage = Usage(input_tokens=tokens, cache_read_tokens=cached)
    return Trial(task=task, arm=arm, passed=passed, usage=usage, model_calls=1, **more)


def values(figures):
    return {key: figure.value for key, figure in figures.items()}


def test_an_arms_figures_are_means_over_tasks():
    trials = [
        trial("a", "x", True, 100, 50, cost_usd=1.0),
        trial("a", "x", True, 100, 50, cost_usd=1.0),
        trial("a", "x", False, 400, 0, cost_usd=4.0),
        trial("b", "x", True, 200, 200, cost_usd=2.0),
        trial("b", "x", False, 200, 200, cost_usd=2.0),
        trial("b", "x", False, 200, 200, cost_usd=5.0),
    ]

    (arm,) = build_report(trials).arms

    assert arm.pass_hat_k == approx([1 / 2, 1 / 6, 0])
    assert values(arm.figures) == approx(
        {
            "pass_rate": 1 / 2,
            "pass_hat_2": 1 / 6,
            "pass_hat_3": 0,
            "cache_hit": 4 / 6,
            "cache_hit_pooled": 700 / 1200,
            "tokens": 200,
            "tokens_per_solved": 1200 / 3,
            "input_tokens": 200,
            "cost_usd": 2.5,
            "cost_per_solved_usd": 15 / 3,
            "model_calls": 1,
        }
    )


def test_an_error_is_no_failure_but_its_cost_is_in_the_total():
    trials = [
        trial("a", "x", True, cost_usd=1.0),
        trial("b", "x", None, cost_usd=9.0, error="the provider failed"),
    ]

    (arm,) = build_report(trials).arms

    assert (arm.passed, arm.failed, arm.errors, arm.pass_rate, arm.cost_usd) == (1, 0, 1, 1, 10)
    assert arm.figures["cost_usd"].value == 1
    assert arm.figures["pass_rate_with_errors"].value == 0.5


def test_what_is_unknown_is_null():
    (arm,) = build_report([Trial(task="a", arm="x", model_calls=2, unpriced_calls=2)]).arms

    assert (arm.pass_rate, arm.pass_hat_k, arm.cache_hit, arm.cost_usd) == (None, [], None, None)
    assert list(arm.figures) == ["model_calls"]


def test_arms_are_compared_on_the_tasks_that_both_ran():
    trials = [
        trial(task, "baseline", tokens=n) for task, n in zip("abc", (100, 200, 9000), strict=True)
    ]
    trials += [trial("a", "new", tokens=90), trial("b", "new", tokens=150)]

    report = build_report(trials)

    tokens = report.comparisons[0].differences["tokens"]
    assert (tokens.tasks, tokens.difference.value, tokens.change.value) == approx((2, -30, -0.2))
    assert report.comparisons[0].summary.startswith("The data cannot tell new from baseline")
    assert any("ran different tasks" in note for note in report.notes)


def test_a_clear_difference_is_said_in_words():
    trials = [trial(f"t{n}", arm, arm == "new") for n in range(8) for arm in ("old", "new")]

    assert build_report(trials).comparisons[0].summary == (
        "On 8 tasks, new is higher in pass rate, compared with old."
        " The data cannot tell them apart in tokens per task."
    )


def test_the_baseline_can_be_chosen():
    trials = [trial("a", arm) for arm in ("new", "Control", "other")]

    assert [arm.arm for arm in build_report(trials).arms] == ["Control", "new", "other"]
    assert build_report(trials, baseline="OTHER").comparisons[0].baseline == "other"
    with pytest.raises(ReplaykitError, match="Use one of: Control, new, other"):
        build_report(trials, baseline="nope")


def test_learning_is_measured_by_the_iteration_from_which_a_task_stays_solved():
    outcomes = {
        ("a", "cold"): "nnn",  # never, which counts as 4
        ("b", "cold"): "yny",  # 3
        ("a", "warm"): "nyy",  # 2
        ("b", "warm"): "yyy",  # 1
    }
    trials = [
        trial(
            task,
            arm,
            mark == "y",
            tokens=100 if arm == "cold" else 80,
            latency_ms=1000 if arm == "cold" else 1500,
            iteration=iteration,
            metrics={"memories": iteration} if arm == "warm" else {},
        )
        for (task, arm), marks in outcomes.items()
        for iteration, mark in enumerate(marks, 1)
    ]

    report = build_report(trials)

    warm = report.arms[1]
    assert values(report.comparisons[0].learning) == approx(
        {"learning_velocity": 7 / 3, "token_saving": 0.2, "latency_overhead": 0.5}
    )
    assert [point.figures["pass_rate"].value for point in warm.curve] == [0.5, 1, 1]
    assert [point.figures["metric:memories"].value for point in warm.curve] == [1, 2, 3]
    assert warm.pass_hat_k == approx([5 / 6])  # iterations are no repeats


def test_a_group_has_its_own_baseline_and_its_matrix_of_criteria():
    trials = [
        trial("a", "bare", group="A", arm_order=1),
        trial("b", "memory", group="B", arm_order=3, criteria={"tabs": True, "tests": True}),
        trial(
            "b", "memory", False, group="B", arm_order=3, criteria={"tabs": True, "tests": False}
        ),
        trial("b", "files", False, group="B", arm_order=2, criteria={"tabs": False, "tests": True}),
    ]

    group = build_report(trials).groups[1]

    assert [(c.arm, c.baseline) for c in group.comparisons] == [("memory", "files")]
    assert [arm.figures["accuracy"].value for arm in group.arms] == [0.5, 0.75]
    assert msgspec.to_builtins(group.criteria) == [
        {
            "criterion": "tabs",
            "arms": {"files": {"met": 0, "runs": 1}, "memory": {"met": 2, "runs": 2}},
        },
        {
            "criterion": "tests",
            "arms": {"files": {"met": 1, "runs": 1}, "memory": {"met": 1, "runs": 2}},
        },
    ]


@pytest.mark.parametrize(
    ("arms_by_group", "tables"),
    [
        ({"g": "xy"}, 1),  # the group is the whole
        ({"g": "xy", "h": "xy"}, 3),
        ({"g": "xy", "h": "x"}, 3),  # as when a run is stopped
        ({"g": "xy", "h": "xz"}, 2),  # y and z never met
    ],
)
def test_arms_stand_side_by_side_once_and_only_where_they_met(arms_by_group, tables):
    trials = [trial(name, arm, group=name) for name, arms in arms_by_group.items() for arm in arms]

    markdown = to_markdown(experiment_blocks(build_report(trials)))

    assert markdown.count("| Passed, failed, errors |") == tables


def test_a_sequence_follows_tokens_from_the_first_task_to_the_last():
    trials = [
        trial(task, "x", passed, tokens, group="E", step=step, task_order=step)
        for step, task, passed, tokens in [
            (3, "a", True, 100),
            (1, "z", False, 400),
            (2, "m", True, 300),
        ]
    ]

    (sequence,) = build_report(trials).groups[0].sequences

    assert (sequence.tasks, sequence.cumulative_tokens) == (["z", "m", "a"], [400, 700, 800])
    assert (sequence.first_to_last, sequence.tokens_per_solved) == approx((-0.75, 400))


def test_unaffected_tasks_must_keep_their_count_of_tool_calls():
    calls = {"near": (19, 18), "cut": (16, 4), "free": (30, 3)}
    trials = [
        trial(task, arm, tool_calls=n, tool_calls_within=None if task == "free" else 1)
        for task, counts in calls.items()
        for arm, n in zip(("off", "on"), counts, strict=True)
    ]

    checks = build_report(trials).tool_call_checks

    assert [(c.task, c.difference, c.holds) for c in checks] == [
        ("cut", -12, False),
        ("near", -1, True),
    ]


def test_users_text_stays_text_and_the_stand_in_is_marked():
    report = build_report([trial("=1+1", "<b>|x", stand_in=True, metrics={"@m": 2})])

    (row,) = csv.DictReader(io.StringIO(experiment_csv(report)))
    markdown = to_markdown(experiment_blocks(report))

    assert (row["task"], row["metric:@m"], row["cost_usd"], row["stand_in"]) == (
        "'=1+1",
        "2.0",
        "",
        "true",
    )
    assert "&lt;b&gt;\\|x" in markdown
    assert "scripted stand-in" in markdown


def test_arms_that_never_succeed_have_no_learning_velocity():
    trials = [trial("a", arm, False, iteration=n) for arm in "xy" for n in (1, 2)]

    report = build_report(trials)

    assert "iterations_to_success" not in report.arms[0].figures
    assert values(report.comparisons[0].learning) == {"learning_velocity": None, "token_saving": 0}


def test_costs_from_estimated_counts_and_on_other_models_are_marked():
    guessed = Usage(input_tokens=100, estimated=True)
    trials = [
        trial("a", "exact", cost_usd=1.0, estimates_usd={"m": 3.0}),
        Trial(task="a", arm="guessed", passed=True, usage=guessed, model_calls=1, cost_usd=2.5),
    ]

    text = to_markdown(experiment_blocks(build_report(trials))).replace("\\", "")

    assert text.count("~$2.50") == text.count("$2.50") == 4
    assert "~$3.00" in text and "~+$1.50" in text and "~$1.00" not in text
