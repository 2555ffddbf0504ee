"""JSON encodings of the label types that JSON lacks.

The codec names and the encoded values are part of the file format, and must not change.
"""

import datetime
from collections.abc import Callable, KeysView
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd


class LabelCodec(NamedTuple):
    """A class, and the functions that convert its instances to and from serializable values."""

    label_class: Any
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


@cache
def get_label_codecs() -> dict[str, LabelCodec]:
    """Return the codecs by their stored name. A class precedes its base classes."""
    return {
        "tuple": LabelCodec(tuple, list, tuple),
        "frozenset": LabelCodec(frozenset, list, frozenset),
        "set": LabelCodec(set | KeysView, list, set),
        "range": _make_attribute_codec(range, "start", "stop", "step"),
        "bytes": LabelCodec(bytes, bytes.hex, bytes.fromhex),
        "Decimal": LabelCodec(Decimal, str, Decimal),
        "UUID": LabelCodec(UUID, str, UUID),
        "Interval": _make_attribute_codec(pd.Interval, "left", "right", "closed"),
        "Period": _make_attribute_codec(pd.Period, "ordinal", "freqstr", constructor=_make_period),
        "Timestamp": LabelCodec(pd.Timestamp, _encode_timestamp, _decode_timestamp),
        "Timedelta": _make_attribute_codec(
            pd.Timedelta, "value", "unit", constructor=_make_timedelta
        ),
        "datetime": LabelCodec(datetime.datetime, _encode_datetime, _decode_datetime),
        "date": LabelCodec(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
        "time": LabelCodec(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
        "timedelta": _make_attribute_codec(datetime.timedelta, "days", "seconds", "microseconds"),
        "scalar": LabelCodec(np.generic, np.asarray, lambda array: array[()]),
    }


def _make_attribute_codec(
    label_class: Any, *attribute_names: str, constructor: Any = None
) -> LabelCodec:
    """Return a codec that stores a `label_class` instance as the list of its `attribute_names`.

    Decoding passes the stored values to `constructor`, which defaults to `label_class`.
    """
    return LabelCodec(
        label_class,
        lambda label: [getattr(label, name) for name in attribute_names],
        lambda attributes: (constructor or label_class)(*attributes),
    )


def _make_period(ordinal: int, frequency: str) -> pd.Period:
    return pd.Period(ordinal=ordinal, freq=frequency)


def _make_timedelta(nanoseconds: int, unit: Any) -> pd.Timedelta:
    return pd.Timedelta(nanoseconds).as_unit(unit)


def _encode_timestamp(timestamp: pd.Timestamp) -> list[Any]:
    # A zoneinfo time zone has its name in `key`. A pytz one, which pandas 2 creates, in `zone`.
    zoneinfo_name = getattr(timestamp.tz, "key", None)
    pytz_name = getattr(timestamp.tz, "zone", None)
    return [timestamp.isoformat(), timestamp.unit, zoneinfo_name, pytz_name]


def _decode_timestamp(encoded: list[Any]) -> pd.Timestamp:
    iso_text, unit, zoneinfo_name, pytz_name = encoded
    timestamp = pd.Timestamp(iso_text).as_unit(unit)
    if zoneinfo_name:
        return timestamp.tz_convert(ZoneInfo(zoneinfo_name))
    return timestamp.tz_convert(pytz_name) if pytz_name else timestamp


def _encode_datetime(value: datetime.datetime) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None)]


def _decode_datetime(encoded: list[Any]) -> datetime.datetime:
    iso_text, zoneinfo_name = encoded
    value = datetime.datetime.fromisoformat(iso_text)
    return value.astimezone(ZoneInfo(zoneinfo_name)) if zoneinfo_name else value
