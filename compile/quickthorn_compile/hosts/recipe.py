"""Which features the two host models read, and how each may move the score."""

RISES, FREE, FALLS = 1, 0, -1


def _over(spans_s: tuple[int, ...], direction: int, *names: str) -> dict[str, int]:
    return {f"{name}_{span_s}s": direction for name in names for span_s in spans_s}


DETECTOR_FEATURES: dict[str, int] = {
    **_over((1, 10), RISES, "flows", "unproven", "loose_packets", "syns", "echoes", "requests", "pushes"),
    **_over((10, 300), RISES, "peers", "ports", "refused"),
    **_over((60,), RISES, "neighbours", "unproven", "odd_packets", "empty", "stalls", "sessions"),
    **_over((10,), RISES, "strays", "replies", "reply_bytes", "fragments", "same_size", "sessions", "repeats"),
    **_over((300,), RISES, "sessions", "dismissed", "lookalikes"),
    **_over((10,), RISES, "unproven_share", "same_size_share"),
    **_over((60,), RISES, "neighbour_share", "handshake_share"),
    **_over((60,), FALLS, "resident_share"),
    **_over((10,), FREE, "packets_per_attempt", "loose_size", "syn_share", "udp_share", "reply_share", "error_share"),
    **_over((60,), FREE, "peers_per_flow", "ports_per_flow", "sent_per_request"),
    **_over((300,), FREE, "requests_per_flow", "sent_per_flow", "back_per_flow", "dismissed_share", "ended_share"),
    **_over((60,), FREE, "lookalike_share"),
    **_over((60,), RISES, "reply_bytes"),
    **_over((300,), RISES, "repeats_per_flow", "seconds_per_request"),
    **_over((10,), FREE, "back_per_sent"),
    "held": RISES,
    "login_port": RISES,
    **dict.fromkeys(("arp", "one_source", "one_target", "one_service", "web_port", "reflector_port"), FREE),
}
"""Every amount may only raise the score, so that more of the same attack never looks more innocent.

The ratios describe a shape, which does not change with the rate.
"""


LEARNERS = ("xgboost", "lightgbm", "catboost", "random-forest", "cart")
"""Those that take weights, and counts of any size as they are."""

Params = dict[str, dict[str, object]]
"""By learner."""

DETECTOR_PARAMS: Params = {
    "xgboost": {
        "n_estimators": 240,
        "max_depth": 6,
        "learning_rate": 0.09,
        "subsample": 0.7,
        "colsample_bynode": 0.3,
        "min_child_weight": 2,
        "max_bin": 128,
    },
    "random-forest": {"n_estimators": 50, "max_depth": 12},
    "cart": {"max_depth": 12, "min_samples_leaf": 20},
}
NAMER_PARAMS: Params = {
    "xgboost": {"n_estimators": 70, "max_depth": 6, "learning_rate": 0.2, "colsample_bynode": 0.4, "max_bin": 64},
}
CONSTRAINT_PARAMS = {"xgboost": "monotone_constraints", "lightgbm": "monotone_constraints"}
"""The learners that take one direction for each feature, and what they call the parameter."""
