"""Collecting the errors of several columns, to report them in one exception."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class ColumnErrors:
    """The first error message of each unusable column, by its position."""

    def __init__(self) -> None:
        self._messages: dict[int, str] = {}

    @contextmanager
    def collect_error(self, position: int) -> Iterator[None]:
        """Catch a ValueError in the `with` body, and record it for the column at `position`."""
        try:
            yield
        except ValueError as error:
            self.add_error(position, str(error))

    def add_error(self, position: int, message: str) -> None:
        """Record `message` for the column at `position`, unless it already has an error."""
        self._messages.setdefault(position, message)

    def is_usable(self, position: int) -> bool:
        """Return whether the column at `position` has no error so far."""
        return position not in self._messages

    def select_usable(self, positions: Iterable[int]) -> list[int]:
        """Return those of `positions` that have no error so far."""
        return [position for position in positions if self.is_usable(position)]

    def raise_errors(self) -> None:
        """Raise one ValueError with all recorded messages, if there are any."""
        messages = [self._messages[position] for position in sorted(self._messages)]
        if len(messages) > 1:
            raise ValueError("\n- ".join([f"{len(messages)} columns are unusable:", *messages]))
        if messages:
            raise ValueError(messages[0])
