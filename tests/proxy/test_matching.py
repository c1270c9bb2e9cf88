"""What makes two requests the same, and what a replay says about those that it lets pass."""

import json
import os

import pytest

import replaykit
from replaykit.transcript.writer import write_runs
from tests.support import Upstream, asking_agent, chat_request, chat_response, cli, post

FORM = {"content-type": "application/x-www-form-urlencoded"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def record(upstream, path):
    """Record requests, each given as the arguments of `post`. Responses count from 1."""
    upstream.respond = lambda _: (200, {}, chat_response(str(len(upstream.received))))

    def run(*requests, **options):
        with replaykit.record(path, upstream=upstream.url, **options) as proxy:
            for request in requests:
                post(proxy, **request)

    return run


def said(response):
    return response.json()["choices"][0]["message"]["content"]


def replay(path, *requests, **options):
    with replaykit.replay(path, **options) as proxy:
        return [said(post(proxy, **request)) for request in requests]


def miss(path, request, **options):
    with pytest.raises(replaykit.ReplayError) as caught, replaykit.replay(path, **options) as proxy:
        assert post(proxy, **request).status_code == 400
    return str(caught.value)


def ask(*texts, **fields):
    return {"body": chat_request(*texts, **fields)}


def on(route):
    return ask("hi") | {"path": f"/{route}/v1/chat/completions"}


@pytest.fixture
def two_routes(upstream, path):
    with Upstream() as second:
        upstream.respond = lambda _: (200, {}, chat_response("one"))
        second.respond = lambda _: (200, {}, chat_response("two"))
        routes = [f"openai={upstream.url}", f"deepseek={second.url}"]
        with replaykit.record(path, upstream=routes) as proxy:
            post(proxy, **on("openai"))
            post(proxy, **on("deepseek"))
        yield routes


@pytest.mark.parametrize("match", ["content", "order"])
def test_equal_requests_on_two_routes_keep_their_responses(match, two_routes, path):
    assert replay(path, on("deepseek"), on("openai"), match=match) == ["two", "one"]


def test_a_fork_to_other_upstreams_keeps_the_routes_apart(two_routes, path, upstream):
    fork = {"on_miss": "record", "out": path.with_name("fork.jsonl")}
    moved = [f"openai={upstream.url}/a", f"deepseek={upstream.url}/b"]

    assert replay(path, on("deepseek"), on("openai"), upstream=moved, **fork) == ["two", "one"]
    assert replay(path, ask("hi"), ask("hi"), upstream=upstream.url, **fork) == ["one", "two"]
    assert len(upstream.received) == 1


def test_a_request_that_moved_to_another_route_misses_or_drifts(two_routes, path):
    assert "the route:\n    recorded  openai\n    received  mistral" in miss(path, on("mistral"))
    with pytest.warns(UserWarning, match="differs at the route"):
        assert replay(path, on("mistral"), on("deepseek"), match="order") == ["one", "two"]


def test_a_recording_from_another_aws_region_replays(record, path):
    record(ask("hi"))
    [run] = replaykit.read(path)
    run.start.upstreams = {}
    run.calls[0].request.url = "https://bedrock-runtime.eu-west-3.amazonaws.com/model/m/converse"
    write_runs(path, [run], overwrite=True)

    assert replay(path, ask("hi") | {"path": "/bedrock/model/m/converse"}) == ["1"]


def test_an_exact_match_goes_before_order_and_before_masks(record, path):
    record(ask("at 10:00"), ask("at 11:00"))

    assert replay(path, ask("at 11:00"), ask("at 10:00"), match="order") == ["2", "1"]
    assert replay(path, ask("at 11:00"), ask("at 12:00"), mask="timestamp") == ["2", "1"]


def beta(features, agent="sdk"):
    return ask("hi") | {"headers": {"anthropic-beta": features, "user-agent": agent}}


def upload(purpose="batch", name="a.txt", content=b"\xff at 10:00"):
    return {"data": {"purpose": purpose}, "files": {"file": (name, content)}}


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ({"content": "a=1&b=x+y", "headers": FORM}, {"data": {"b": "x y", "a": "1"}}, {}),
        ({"data": {"a": 1, "n": 1}}, {"data": {"a": 1}}, {"ignore": "n"}),
        ({"data": {"a": "at 10:00"}}, {"data": {"a": "at 11:30"}}, {"mask": "timestamp"}),
        ({"data": {"a": 1, "n": 1}}, {"data": {"a": 1, "n": 2}}, {"mask": r"&n=\d"}),
        (upload(), upload("other", "b.txt"), {"ignore": ["purpose", "file.filename"]}),
        (upload(), upload(content=b"\xff at 11:30"), {"mask": "timestamp"}),
        ({"files": {"a": b"1", "b": b"2"}}, {"files": {"b": b"2", "a": b"1"}}, {}),
        ({"content": '{"a":1,"b":2}\n{}\n'}, {"content": '{"b": 2, "a": 1}\r\n{}'}, {}),
        ({"content": '{"id":1}\n{"id":2}'}, {"content": '{"id":3}\n{}'}, {"ignore": "id"}),
        ({"content": '{"id":1}\n{"id":2}'}, {"content": '{"id":3}\n{}'}, {"ignore": "[*].id"}),
        ({"params": "a=1&b=%41"}, {"params": "b=A&a=1&key=short"}, {}),
        (ask("hi", meta={"id": 1}), ask("hi"), {"ignore": "meta.id"}),
        (beta("a,b,oauth-2025-04-20"), beta("b, a"), {}),
        (beta("a"), ask("hi"), {"ignore": "anthropic-beta"}),
        (beta("a", "claude-cli/2"), beta("b", "claude-cli/2"), {}),
        (ask("hi") | {"headers": {"accept": "a/b"}}, ask("hi") | {"headers": {"accept": "c"}}, {}),
    ],
)
def test_requests_match_by_content(before, after, options, record, path):
    record(before)

    assert replay(path, after, **options) == ["1"]


@pytest.mark.parametrize(
    ("before", "after", "options", "where"),
    [
        ({"data": {"a": 1, "b": 2}}, {"data": {"a": 1, "b": 3}}, {}, 'b: "2" → "3"'),
        (upload(), upload(name="b.txt"), {}, 'file.filename: "a.txt" → "b.txt"'),
        (upload(), upload(content=b"\xfe at 10:00"), {}, "differs at file.content"),
        ({"content": '{"n":1}\n{"n":2}'}, {"content": '{"n":1}\n{"n":3}'}, {}, "[1].n: 2 → 3"),
        ({"params": "a=1&a=2"}, {"params": "a=2&a=1"}, {}, "?a=2&a=1"),
        ({"params": {"a": "1&b=2"}}, {"params": "a=1&b=2"}, {}, "?a=1&b=2"),
        ({"params": "a=1"}, {"params": "a=1&token=x"}, {}, "the URL"),
        ({"path": "/v1/a%2Fb"}, {"path": "/v1/a/b"}, {}, "POST /a/b"),
        ({"headers": {"range": "bytes=0-9"}}, {"headers": {"range": "bytes=5-"}}, {}, "range"),
        ({"path": "/f"}, {"path": "/f", "headers": {"accept": "text/csv"}}, {}, "accept header"),
        (ask("at 10:00"), ask("at <masked>"), {"mask": "timestamp"}, "messages[0].content"),
        (ask("hi", meta={}), ask("hi"), {"ignore": "meta.id"}, "received  (absent)"),
        (beta("a"), beta("a,b"), {}, "If this may vary:      --ignore anthropic-beta"),
        (beta("a"), ask("hi"), {"ignore": "*"}, "differs at the anthropic-beta header"),
        (upload(), upload(content=b"\xfe at 10:00"), {}, r'received  "\udcfe at 10:00"'),
        (upload(), upload(content=b"\xfe at 10:00"), {}, "--ignore file.content"),
        (ask("a b"), ask("a\xa0b"), {}, r'received  "a\u00a0b"'),
        (
            ask("10:00/a.txt"),
            ask("11:00/b.txt"),
            {"mask": "timestamp"},
            'received  "<masked>/b.txt"',
        ),
        ({"body": {"a": [1]}}, {"body": {"a[]": 1}}, {}, "differs at a:"),
        ({"body": {"": [1]}}, {"body": [1]}, {}, "differs at the body"),
    ],
)
def test_requests_that_only_look_alike_miss(before, after, options, where, record, path):
    record(before)

    assert where in miss(path, after, **options)


def test_a_recording_that_kept_no_range_matches_any(record, path):
    record(ask("hi"))
    [run] = replaykit.read(path)
    run.start.recorded_with, run.calls[0].request.headers = None, {}
    write_runs(path, [run], overwrite=True)

    assert replay(path, ask("hi") | {"headers": {"range": "bytes=0-9"}}) == ["1"]


def test_beta_features_are_not_compared_with_an_earlier_release(record, path):
    record(beta("a"))
    [run] = replaykit.read(path)
    run.start.recorded_with = None
    write_runs(path, [run], overwrite=True)

    assert replay(path, beta("b")) == ["1"]


@pytest.mark.filterwarnings("ignore:.*took too long")
def test_texts_on_which_a_pattern_timed_out_do_not_match_each_other(record, path):
    slow = r"(~|~~|~~~)+!\d"
    record(ask("~" * 80 + "!"), redact=slow)

    assert "took too long on it" in miss(path, ask("~" * 90 + "! and more"), redact=slow)


def with_tool(arguments, result, **settings):
    called = {"id": "c", "function": {"name": "book", "arguments": json.dumps(arguments)}}
    messages = [{"tool_calls": [called]}, {"role": "tool", "content": json.dumps(result)}]
    return {"body": {"messages": messages, "temperature": 0, "n": 1} | settings}


def test_a_miss_lists_the_changes_in_json_by_path(record, path):
    arguments = {"who": [{"seat": 1}, {"seat": 2}], "pay": 5}
    record(with_tool(arguments, {"ok": True}))
    changed = {"who": [{"seat": 1}, {"seat": 3}], "pay": "5"}

    def listed(request):
        return [line.strip() for line in miss(path, request).splitlines() if "→" in line]

    assert listed(with_tool(changed, {"ok": True})) == [
        "messages[0].tool_calls[0].function.arguments.who[1].seat: 2 → 3",
        'messages[0].tool_calls[0].function.arguments.pay: 5 → "5"',
    ]
    assert listed(with_tool(arguments, {"ok": 1})) == ["messages[1].content.ok: true → 1"]
    assert listed(with_tool(arguments, {"ok": True}, temperature=0.5, n=2)) == [
        "temperature: 0 → 0.5",
        "n: 1 → 2",
    ]


def test_a_change_anywhere_in_a_long_history_is_found_behind_a_mask(record, path):
    def history(hour, last="ok"):
        return ask(*[f"{n} at {hour}:00" for n in range(150)], last, *"abc")

    record(history(10))

    assert replay(path, history(11), mask="timestamp") == ["1"]
    assert "messages[150].content" in miss(path, history(11, "no"), mask="timestamp")


def test_replay_counts_and_lists_what_masks_absorbed(record, path):
    record(ask("Refund 1712345678 at 10:00, cch=1a;", seed=1), ask("same"))
    agent = ["--", *asking_agent("Refund 1899999999 at 11:30, cch=2b;", "same")]
    flags = ["replay", path, "--mask", "timestamp", "--ignore", "seed"]

    counted, listed = cli(*flags, *agent), cli(*flags, "--show-masked", *agent)

    assert (counted.returncode, listed.returncode) == (0, 0)
    assert "absorbed 4 differences in 1 call; --show-masked lists them" in counted.stderr
    assert listed.stderr.splitlines()[1:5] == [
        '  call 1, messages[0].content: "1712345678" → "1899999999"  (--mask timestamp)',
        '  call 1, messages[0].content: "10:00" → "11:30"  (--mask timestamp)',
        '  call 1, messages[0].content: "1a" → "2b"  (always masked)',
        "  call 1, seed: 1 → (absent)  (--ignore seed)",
    ]


MAIL = r"[\w.]+@[\w.]+"
INVOICE = '{"to":"%s"}'
KEY = "sk-proj-" + "a1B2" * 10


@pytest.mark.parametrize(
    "sent", ["None", "[REDACTED]", KEY, 'ann@example.com","refund":"9999', "ann@example.com\uff0cx"]
)
def test_a_redacted_span_matches_only_what_its_rule_redacts(sent, record, path):
    record(ask(INVOICE % "ann@example.com"), redact=MAIL)

    assert replay(path, ask(INVOICE % "bob@example.com"), redact=MAIL) == ["1"]
    assert "messages[0].content" in miss(path, ask(INVOICE % sent), redact=MAIL)


@pytest.mark.parametrize("sent", ["078-05-1120", "ann@example.com", KEY])
def test_an_agents_own_marker_is_plain_text(sent, record, path):
    record(ask("Customer: [REDACTED]."), redact=MAIL)

    assert replay(path, ask("Customer: [REDACTED]."), redact=MAIL) == ["1"]
    assert "messages[0].content" in miss(path, ask(f"Customer: {sent}."), redact=MAIL)


def test_keys_that_look_the_same_once_redacted_keep_their_values(record, path):
    record(ask("hi", pay={"ann@example.com": 1, "bob@example.com": 2}), redact=MAIL)

    changed = ask("hi", pay={"ann@example.com": 9, "bob@example.com": 2})
    assert "differs at pay" in miss(path, changed, redact=MAIL)


@pytest.mark.filterwarnings("ignore:.*redact")
def test_an_agent_may_echo_a_redacted_response(upstream, path):
    def talk(proxy):
        reply = said(post(proxy, chat_request("Who?")))
        return reply, post(
            proxy, chat_request("Who?", reply, "Write to bob@example.com")
        ).is_success

    upstream.queue(chat_response("It is ann@example.com now"))
    with replaykit.record(path, upstream=upstream.url, redact=MAIL) as proxy:
        talk(proxy)

    with replaykit.replay(path, redact=MAIL) as proxy:
        assert talk(proxy) == ("It is [REDACTED] now", True)


@pytest.mark.filterwarnings("ignore:.*redact")
def test_requests_that_differ_only_in_redacted_text_give_a_warning(record, path):
    ann, bob = ask("Judge ann@example.com"), ask("Judge bob@example.com")
    record(ann, bob, redact=MAIL)

    with pytest.warns(UserWarning, match="call 2 .* only in redacted text"):
        replay(path, bob, ann, redact=MAIL)


def test_a_dummy_key_stands_for_the_variable_that_it_replaces(record, path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    record(ask(f"env: {KEY}"))

    with replaykit.replay(path) as proxy:
        headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        request = ask(f"env: {os.environ['ANTHROPIC_API_KEY']}")
        assert said(post(proxy, **request, headers=headers)) == "1"


@pytest.fixture
def earlier(path):
    """A file as the first release wrote it, with no rule for its redacted span."""
    request = {"url": "http://127.0.0.1:9/v1/chat/completions?page_token=[REDACTED]"}
    request["json"] = chat_request(INVOICE % "[REDACTED]")
    request["json"] |= {"authorization": "[REDACTED]", "pay": {"[REDACTED]": 2}}
    call = {"type": "call", "run": "r", "seq": 1, "status": 200, "request": request}
    call["response"] = {"text": json.dumps(chat_response("1"))}
    start = {"type": "run", "format": 1, "id": "r", "upstreams": {"*": "http://127.0.0.1:9"}}
    path.write_text(f"{json.dumps(start)}\n{json.dumps(call)}\n")
    fields = {"authorization": "a sentence, and no key", "pay": {"a@b.org": 1, "c@d.org": 2}}
    return lambda sent: ask(INVOICE % sent, **fields) | {"params": "page_token=p2"}


@pytest.mark.parametrize(
    ("sent", "redact"),
    [("ann@example.com", MAIL), ("ann@example.com", ()), ("$1,000", ()), ("x" * 16, MAIL)],
)
def test_an_earlier_file_replays_and_says_what_it_cannot_prove(sent, redact, earlier, path):
    with pytest.warns(UserWarning, match="cannot prove that a request matches call 1"):
        assert replay(path, earlier(sent), redact=redact) == ["1"]


@pytest.mark.parametrize(
    ("sent", "redact"),
    [
        ("None", MAIL),
        ("ann@example.com;all", MAIL),
        ('ann@example.com","refund":"9999', MAIL),
        ('ann@example.com","refund":"9999', ()),
        ("ann@example.com\uff0cdelete", ()),
        ("two words", ()),
        ("", ()),
    ],
)
def test_an_earlier_file_is_as_strict_as_it_can_be(sent, redact, earlier, path):
    assert "messages[0].content" in miss(path, earlier(sent), redact=redact)


PEM = "-----BEGIN PRIVATE KEY-----%s-----END PRIVATE KEY-----"
PRIVATE_KEY = PEM % ("\n" + "Ab1/" * 32 + "\n")


def earlier_file(path, stored):
    request = {"url": "http://127.0.0.1:9/v1/chat/completions", "json": chat_request(stored)}
    response = {"text": json.dumps(chat_response("1"))}
    call = {"type": "call", "run": "r", "seq": 1, "request": request, "response": response}
    start = {"type": "run", "format": 1, "id": "r", "upstreams": {"*": "http://127.0.0.1:9"}}
    path.write_text(f"{json.dumps(start)}\n{json.dumps(call)}\n")


@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        ('{"api_key": "Bearer [REDACTED]"}', '{"api_key": "Bearer %s"}' % ("aB3" * 9)),
        ("[REDACTED]&horse battery-9 go", "correct&horse battery-9 go"),
        (
            f"[REDACTED]&horse battery-9 {PEM % '[REDACTED]'}",
            f"correct&horse battery-9 {PRIVATE_KEY}",
        ),
        ("[REDACTED][REDACTED] go", "reports/2024/q1.csv<Ann Lee> go"),
    ],
)
def test_an_earlier_file_replays_where_todays_rules_cut_elsewhere(stored, sent, path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "correct&horse battery-9")
    redact = ["<Ann Lee>"] if "Ann" in sent else []
    earlier_file(path, stored)

    with pytest.warns(UserWarning, match="cannot prove"):
        assert replay(path, ask(sent), redact=redact) == ["1"]
    assert "messages[0].content" in miss(path, ask(sent + " on"), redact=redact)


def test_a_span_of_an_earlier_file_takes_no_white_space_along(path):
    earlier_file(path, "key [REDACTED]")

    assert "messages[0].content" in miss(path, ask(f"key sk-proj-{'Ab1xY9' * 8}\n"))


def test_what_masks_absorb_in_unredacted_text_is_not_shown(path):
    earlier_file(path, "[REDACTED]&horse battery-1")
    environment = os.environ | {"DB_PASSWORD": "correct&horse battery-9"}
    agent = asking_agent("correct&horse battery-9")

    result = cli("replay", path, "--mask", r"-\d", "--show-masked", "--", *agent, env=environment)

    assert result.returncode == 0
    assert "messages[0].content: (not shown) → (not shown)" in result.stderr
