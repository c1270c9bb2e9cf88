import sys
from collections import Counter

import pytest

from replaykit.bench.loading import load_suite
from tests.bench.command import bench
from tests.suites.builtin import judged, module_of, unmet

SUITE = load_suite("learning")
BRACKETS = SUITE.tasks["brackets"].reference.answer


def test_there_are_four_domains_of_ten_tasks():
    groups = Counter(task.group for task in SUITE.tasks.values())

    assert groups == dict.fromkeys(["coding", "debugging", "api-design", "problems"], 10)


def test_every_task_can_pass_and_can_fail():
    proofs = bench("verify", "learning")["tasks"]

    assert len(proofs) == 40
    for proof in proofs:
        assert proof["reference_passes"] and proof["empty_fails"], proof
        assert set(proof["wrong_fail"]) == {True}, proof


@pytest.mark.parametrize(
    "answer",
    [
        "def f():\n    pass\n",
        "Here:\n```python\ndef f():\n    pass\n```\nUse it so:\n```python\nprint(f())\n```",
        "It was\n```\ndef f(): old\n```\nand is now\n```py\ndef f():\n    pass\n```",
        "1. The code:\n   ```python\n   def f():\n       pass\n   ```",
        "Cut short:\n```python\ndef f():\n    pass\n",
    ],
)
def test_the_solution_is_found_in_a_reply(answer):
    assert module_of(SUITE, "grade").code_in(answer, "f") == "def f():\n    pass\n"


def test_a_solution_may_be_a_file():
    assert judged(SUITE, "brackets", "Done.", {"solution.py": "\ufeff" + BRACKETS}).passed


def test_a_near_miss_meets_some_criteria():
    judgement = judged(SUITE, "lru-cache", SUITE.tasks["lru-cache"].wrong[0].answer)

    assert (unmet(judgement), len(judgement.criteria)) == (["lru-cache: put is a use"], 5)


@pytest.mark.parametrize("code", ["raise SystemExit(0)", "import os; os._exit(0)"])
def test_ending_the_process_is_no_way_to_pass(code):
    judgement = judged(SUITE, "brackets", code)

    assert (judgement.passed, len(unmet(judgement))) == (False, 4)


def test_an_endless_loop_fails_only_the_check_that_meets_it():
    code = BRACKETS.replace("    expected = []", "    expected = []\n    while text == '<': pass")

    assert unmet(judged(SUITE, "brackets", code)) == ["brackets: accepts nesting"]


def test_a_solution_sees_neither_keys_nor_the_users_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    code = "import os\nassert 'dummy-key' not in str(os.environ)\nopen('litter', 'w').close()\n"

    assert judged(SUITE, "brackets", code + BRACKETS).passed
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit holds on Linux only")
def test_a_solution_cannot_take_a_gigabyte():
    judgement = judged(SUITE, "brackets", "hoard = bytes(2**30)\n" + BRACKETS)

    assert "MemoryError" in judgement.reasons[0]


@pytest.mark.parametrize(
    ("task", "code"),
    [
        ("deep-copy", "from copy import deepcopy as deep_copy"),
        (
            "binary-search",
            "from bisect import bisect_left\n"
            "def binary_search(items, x):\n"
            "    n = bisect_left(items, x)\n"
            "    return n if n < len(items) and items[n] == x else -1",
        ),
        (
            "async-error",
            "from asyncio import gather\n"
            "async def fetch_all(urls, fetch):\n"
            "    both = dict(zip(urls, await gather(*map(fetch, urls), return_exceptions=True)))\n"
            "    bad = {url: each for url, each in both.items() if isinstance(each, Exception)}\n"
            "    return {url: both[url] for url in both if url not in bad}, bad",
        ),
        ("tree-serialization", "from ast import literal_eval as deserialize\nserialize = repr"),
    ],
)
def test_a_solution_unlike_the_reference_passes(task, code):
    assert judged(SUITE, task, code).reasons == []
