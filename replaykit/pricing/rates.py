"""One model's prices at one time, and the arithmetic of a bill."""

from msgspec import Struct
from msgspec.structs import replace

from replaykit.transcript.records import Usage

MILLION = 1_000_000

# What providers usually charge for a service tier, where no table has its own figure.
USUAL_TIER_FACTORS = {"batch": 0.5, "flex": 0.5}


class Rates(Struct, frozen=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    reasoning: float
    per_call: float = 0.0  # dollars
    long_context: tuple[tuple[int, "Rates"], ...] = ()  # above so many input tokens, ascending

    @classmethod
    def filled(
        cls,
        input: float,
        output: float,
        cache_read: float | None = None,
        cache_write: float | None = None,
        cache_write_1h: float | None = None,
        reasoning: float | None = None,
    ) -> "Rates":
        """A kind of token that has no price of its own costs what its wider kind costs."""
        write = input if cache_write is None else cache_write
        return cls(
            input,
            output,
            input if cache_read is None else cache_read,
            write,
            write if cache_write_1h is None else cache_write_1h,
            output if reasoning is None else reasoning,
        )

    def at_length(self, input_tokens: int) -> "Rates":
        """A long-context tier counts cached tokens too, and reprices the whole call."""
        for above, rates in reversed(self.long_context):
            if input_tokens > above:
                return rates
        return self

    def scaled(self, factor: float) -> "Rates":
        return replace(
            self,
            **{name: getattr(self, name) * factor for name in self.__struct_fields__[:6]},
            long_context=tuple((above, rates.scaled(factor)) for above, rates in self.long_context),
        )

    def cost(self, usage: Usage) -> float | None:
        if usage.input_tokens is None and usage.output_tokens is None:
            return None
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        for_an_hour = min(usage.cache_write_1h_tokens or 0, written)
        total = max(usage.input_tokens or 0, read + written)
        output = usage.output_tokens or 0
        reasoning = min(usage.reasoning_tokens or 0, output)
        rates = self.at_length(total)
        dollars = (
            (total - read - written) * rates.input
            + read * rates.cache_read
            + (written - for_an_hour) * rates.cache_write
            + for_an_hour * rates.cache_write_1h
            + (output - reasoning) * rates.output
            + reasoning * rates.reasoning
        )
        return dollars / MILLION + self.per_call

    def cost_uncached(self, usage: Usage) -> float | None:
        """What the call would cost with every input token at the plain price."""
        return self.cost(replace(usage, cache_read_tokens=None, cache_write_tokens=None))
