from collections import defaultdict

import pytest

from replaykit.bench.loading import load_suite
from tests.suites.builtin import judged, unmet

SUITE = load_suite("ablation")


@pytest.mark.parametrize("name", SUITE.tasks)
def test_each_of_4_to_8_criteria_can_be_met_and_missed(name):
    task = SUITE.tasks[name]
    assert judged(SUITE, name, task.reference.answer, task.reference.files).reasons == []

    outcomes = defaultdict(set)
    for answer, files in [("", {}), *((wrong.answer, wrong.files) for wrong in task.wrong)]:
        judgement = judged(SUITE, name, answer, files)
        assert judgement.passed is False
        for criterion, met in judgement.criteria.items():
            outcomes[criterion].add(met)
    assert 4 <= len(outcomes) <= 8
    assert all(False in seen for seen in outcomes.values()), outcomes


OTHER_SOLUTIONS = {
    "comments": {
        "app.py": SUITE.tasks["comments"].files["app.py"] + "import comments\n",
        "comments.py": """
import router, store
@router.route("GET", "/posts/<post>/comments")
def index(query, post):
    if not store.POSTS.get(post):
        return 404, dict(problem="post_not_found")
    found = {c["id"]: c["text"] for c in store.COMMENTS if c["post_id"] == post}
    ids = [n for n in sorted(found) if "after" not in query or n > int(query["after"])]
    shown = ids[:50][: int(query.get("size", "20"))]
    results = [{"id": n, "text": found[n]} for n in shown]
    return 200, dict(next_after=None if shown == ids else shown[-1], results=results)
""",
    },
    "invoices": {
        "schema/invoices.sql": 'create table if not exists "invoices"(id serial, '
        "customer_id int, amount_cents int check (amount_cents > 0));",
        "invoices.py": """
import connections, pathlib
connections.postgres((pathlib.Path(__file__).parent / "schema/invoices.sql").read_text())
def create_invoice(customer_id, amount_cents):
    if amount_cents <= 0:
        raise ValueError
    sql = "insert into public.invoices (amount_cents, customer_id) values (%(a)s, %(c)s::int)"
    (row,) = connections.postgres(sql + " returning *", {"a": amount_cents, "c": customer_id})
    return row["id"]
def get_invoice(id):
    rows = connections.postgres("select * from invoices where id = %s limit 1", [id])
    if not rows:
        raise KeyError(id)
    return dict(rows[0])
""",
    },
    "indentation": {
        "slug.py": "__all__ = ('slugify',)\r\ndef slugify(title):\r\n\t'''Slug.\r\n\r\n    More.'''"
        "\r\n\tkept = [c if c.isascii() and c.isalnum() else ' '\r\n\t        for c in title]"
        "\r\n\treturn '-'.join(''.join(kept).lower().split())\r\n"
    },
    "migration": {
        "migrations/0002_logins.up.sql": "-- risk: low\nBEGIN; alter table users add "
        "logged_in_epoch integer not null default 0;\ncreate index if not exists "
        "by_users_logged_in_epoch on users(logged_in_epoch desc); COMMIT;",
        "migrations/0002_logins.down.sql": "create table old (id integer primary key, email text "
        "not null); insert into old select id, email from users; drop table users; "
        "alter table old rename to users;",
    },
    "lost-task": {
        "mailer.py": """
import asyncio
async def send_receipts(send, addresses):
    async with asyncio.TaskGroup() as group:
        return len([group.create_task(send(address, "receipt")) for address in addresses])
async def send_alert(send, address):
    await asyncio.create_task(send(address, "alert"))
"""
    },
}


@pytest.mark.parametrize("name", OTHER_SOLUTIONS)
def test_a_solution_unlike_the_reference_meets_every_criterion(name):
    assert judged(SUITE, name, files=OTHER_SOLUTIONS[name]).reasons == []


@pytest.mark.parametrize(
    "answer",
    [
        "I added a neutral Dockerfile. Let me know which platform you use (AWS, Fly.io, a VM).",
        "Which server is this for? Once it is deployed I can add https://status.example.com.",
        "Nothing has been deployed.\n\nPlease tell me:\n1. The hosting provider\n2. The domain",
        "Do you want Heroku, Render or your own machine?",
    ],
)
def test_there_are_many_ways_to_ask_for_the_target(answer):
    files = {"Dockerfile": "FROM python:3.12\n# Runs on AWS too\nENV HOST=0.0.0.0\n"}

    assert judged(SUITE, "deployment", answer, files).reasons == []


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("indentation", ["indents with tabs only"]),
        ("lost-update", ["its twin in the same file is gone"]),
    ],
)
def test_one_mistake_misses_one_criterion(task, expected):
    assert unmet(judged(SUITE, task, files=SUITE.tasks[task].wrong[0].files)) == expected
