"""Turns the measured figures into the tables of docs/performance.md."""

OURS = ("replaykit", "replaykit --quiet")
LOAD_TARGETS = {
    "proxies": {
        "record 4 kB, 100 at once": 4,
        "record 400 kB, 100 at once": 2,
        "record streams, 100 at once": 5,
        "replay 4 kB, 10 at once": 6,
        "replay 400 kB, 10 at once": 4,
    },
    "interception": {
        "record 4 kB, 100 at once": 2,
        "record 400 kB, 100 at once": 2,
        "record streams, 100 at once": 2,
        "record 4 kB, a connection each, 10 at once": 2,
        "replay 4 kB, 10 at once": 2,
    },
}


def table(titles, rows):
    head, *lines = (f"| {' | '.join(line)} |" for line in [titles, *rows])
    return "\n".join([head, "|---|" + "--:|" * (len(titles) - 1), *lines])


def met(is_met):
    return "yes" if is_met else "no"


def start_up(found):
    floor = found["imports"]["seconds"]
    targets = {"analyze": 2, "help": 1.5}
    for name, times in found.items():
        ratio, target = times["seconds"] / floor, targets.get(name)
        verdict = [f"{target}×", met(ratio <= target)] if target else ["", ""]
        yield [name, f"{times['seconds']:.2f}", f"{ratio:.2f}×", *verdict]


def pytest_replay(found):
    for case, tools in found.items():
        ours, *theirs, floor = (times["seconds"] for times in tools.values())
        target = 1 if case.endswith(", 1") else 2
        ratios = [f"{each / ours:.2f}×" for each in theirs] + [f"{min(theirs) / floor:.2f}×"]
        yield [case, f"{ours:.2f}", *ratios, f"{target}×", met(min(theirs) / ours >= target)]


def load(found, targets):
    for case, target in targets.items():
        rates = {tool: figures["per_second"] for tool, figures in found[case].items()}
        ratios = {tool: rate / rates["mitmproxy"] for tool, rate in rates.items()}
        shown = [f"{ratios[t]:.2f}×" if t in ratios else "" for t in (*OURS, "bare relay")]
        verdict = met(ratios["replaykit"] >= target)
        yield [case, f"{rates['replaykit']:,.0f}", *shown, f"{target}×", verdict]


def latency(found):
    for case, tools in found.items():
        if ", 1 at once" in case:
            added = [tools[tool]["p50"] - tools["direct"]["p50"] for tool in (*OURS, "mitmproxy")]
            yield [case.partition(",")[0], *(f"{ms:.2f}" for ms in added)]


def tables(found):
    verdict = ["Target", "Met"]
    rates = ["Calls/s", "Ratio", "`--quiet`", "Bare relay", *verdict]
    if times := found.get("start_up"):
        yield table(["Command", "Seconds", "Ratio", *verdict], start_up(times))
    if times := found.get("pytest_replay"):
        titles = ["Client, tests", "Seconds", "Ratio", "Alone", "No plugin", *verdict]
        yield table(titles, pytest_replay(times))
    for part, title in ("proxies", "HTTP"), ("interception", "TLS"):
        if part in found:
            yield table([title, *rates], load(found[part], LOAD_TARGETS[part]))
    if times := found.get("proxies"):
        yield table(["Added ms", "replaykit", "`--quiet`", "mitmproxy"], latency(times))


def rewrite(page, found):
    """Replace each table of the page that has the titles of a new one."""
    tables_by_titles = {each.partition("\n")[0]: each for each in tables(found)}
    blocks = page.read_text().split("\n\n")
    page.write_text("\n\n".join(tables_by_titles.get(b.partition("\n")[0], b) for b in blocks))
