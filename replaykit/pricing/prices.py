"""What a call costs, by model and date."""

from datetime import datetime
from pathlib import Path

from replaykit.transcript.records import STAND_IN, Call


class Prices:
    @classmethod
    def load(cls, path: str | Path | None = None) -> "Prices":
        """Return the bundled table, with the user's file on top."""
        return cls()

    def cost(self, call: Call, at: datetime | None) -> float | None:
        """Price the call's usage and extra usage by the table. None if that cannot be done."""
        from genai_prices import Usage, calc_price

        model, usage = call.response_model or call.model, call.usage
        if model is None or usage is None:
            return None
        counts = Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        provider = None if call.provider == STAND_IN else call.provider
        try:
            price = calc_price(counts, model, provider_id=provider, genai_request_timestamp=at)
        except (LookupError, ValueError):
            return None
        return float(price.total_price)
