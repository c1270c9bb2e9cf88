"""What the agents' command lines change by themselves between two runs."""

import pytest

import replaykit
from tests.clients.raw import send
from tests.support import chat_request

SKILLS = "<available_skills>\n  <skill>{}</skill>\n  <skill>{}</skill>\n</available_skills>"
GEMINI_DATE = "Today's date is {} (formatted according to the user's locale)."
CODEX_DATE = "<current_date>{}</current_date>\n  <timezone>{}</timezone>"


@pytest.mark.parametrize(
    ("client", "before", "after"),
    [
        ("claude-cli/2", "Today's date is 2026-03-02.", "Today's date is 2027-04-11."),
        (
            "codex_exec/0",
            CODEX_DATE.format("2026-03-02", "Europe/Paris"),
            CODEX_DATE.format("2026-03-03", "Etc/UTC"),
        ),
        (
            "GeminiCLI/0",
            GEMINI_DATE.format("Monday, March 2, 2026"),
            GEMINI_DATE.format("Friday, 1 January 2027"),
        ),
        ("GeminiCLI/0", SKILLS.format("a", "b"), SKILLS.format("b", "a")),
    ],
)
def test_a_command_line_replays_on_another_day_but_not_on_another_task(
    client, before, after, upstream, path
):
    def ask(proxy, context, task="Ship A17."):
        request = chat_request(f"{context} {task}")
        return send(f"{proxy.url}/v1/chat/completions", request, {"user-agent": client}).status

    with replaykit.record(path, upstream=upstream.url) as proxy:
        ask(proxy, before)

    with replaykit.replay(path) as proxy:
        assert ask(proxy, after) == 200
    with (
        pytest.raises(replaykit.ReplayError, match="has no answer"),
        replaykit.replay(path) as proxy,
    ):
        ask(proxy, after, "Cancel A17.")
