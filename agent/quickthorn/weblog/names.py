"""The names of the `request` features. docs/access-logs.md says what each one means."""

SPANS_S = (10, 60, 600)
EVENTS = ("requests", "paths", "errors", "probes", "injections", "rejected_posts", "logins", "repeats")
"""What is counted for each client, with a memory of each span."""
RECENT = tuple(f"{event}_{span}s" for event in EVENTS for span in SPANS_S)
HISTORY = (*RECENT, "session_s", "session_requests")
RATIOS = {
    **{f"error_share_{span}s": (f"errors_{span}s", f"requests_{span}s") for span in SPANS_S},
    **{f"probe_share_{span}s": (f"probes_{span}s", f"paths_{span}s") for span in SPANS_S},
    "injection_share_60s": ("injections_60s", "requests_60s"),
}

CHARACTERS = {
    "lower": b"abcdefghijklmnopqrstuvwxyz",
    "upper": b"ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "digits": b"0123456789",
    "non_ascii": bytes(range(128, 256)),
    "spaces": b" ",
    "dots": b".",
    "joiners": b"-_",
    "commas": b",",
    "slashes": b"/\\",
    "quotes": b"'\"`",
    "brackets": b"<>()[]{}",
    "percents": b"%",
    "operators": b"*+|&=;~^$#!",
    "marks": b"?:@",
    "controls": bytes([*range(32), 127]),
}
MAKEUP = ("length", *CHARACTERS)
PLACES = 16
"""How many of a query's or form's first values are described one by one."""
VALUE = ("length", "digits", "symbols")
FIELDS = (
    *MAKEUP,
    *("fields", "empty_values", "longest_value", "names", "shapes"),
    *(f"value_{place}_{what}" for place in range(1, PLACES + 1) for what in VALUE),
)

SOFTWARE = ("browser", "system", "device_type")
WORDS = ("method", "extension", *SOFTWARE, "language", "country")
DIGESTS = ("route", "query_names", "query_shapes", "form_names", "form_shapes")
"""Like WORDS these are categories, but of text that may be private, so only a hash of it is kept."""

REQUEST_FEATURES = (
    *WORDS,
    *("status", "response_bytes", "url_length", "referred", "route", "injection", "requests_per_s"),
    *HISTORY,
    *RATIOS,
    *(f"path_{name}" for name in MAKEUP),
    *(f"query_{name}" for name in FIELDS),
)
FORM_FEATURES = tuple(f"form_{name}" for name in FIELDS)
"""Of the query and the body together. A log has no bodies, so only a table of requests can supply these."""
