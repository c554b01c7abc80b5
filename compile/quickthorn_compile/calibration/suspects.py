"""Sorts what the model flagged in "normal" traffic into false alarms and what may be real attacks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from quickthorn.model import Model
from quickthorn.sampling import Period, Rows, Suspect, unpacked

DOUBTFUL_MARGIN, HABIT_MARGIN = 1.0, 3.0
"""In log-odds above the threshold: the most that a false alarm may score, and the most if it keeps coming back."""
HABIT_EPISODES = 3
BLIP_S = 10
"""The longest that a false alarm may stay flagged, unless it keeps coming back."""
FLOODS = ("flood", "amplification")
"""Some of these look so like a stream that they score little at any rate."""
SAME_EPISODE_S = 300


@dataclass
class Episode:
    """One stretch of flagged traffic between the same hosts. Rows have the model's own columns."""

    suspect: Suspect
    """Its worst period."""
    first_s: float
    last_s: float
    lowest: Rows
    highest: Rows
    margin: float

    @property
    def key(self) -> tuple[str | None, str | None]:
        return self.suspect.src_ip, self.suspect.dest_ip

    @property
    def hosts(self) -> set[str]:
        return set(filter(None, self.key))

    def take(self, other: "Episode") -> None:
        self.last_s = max(self.last_s, other.last_s)
        self.lowest, self.highest = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        if other.margin > self.margin:
            self.suspect, self.margin = other.suspect, other.margin

    def is_near(self, other: "Episode") -> bool:
        return self.first_s - SAME_EPISODE_S <= other.last_s and other.first_s - SAME_EPISODE_S <= self.last_s


def margins(model: Model, rows: Rows) -> Rows:
    """How far each row's score is above the model's threshold, in log-odds."""
    scores = np.clip(model.attack_scores(rows)[0].astype(np.float64), 1e-9, 1 - 2**-24)
    return np.asarray(logit(scores) - logit(model.spec.threshold), np.float32)


def columns_of(period: Period, features: Iterable[str]) -> list[int]:
    position = {name: index for index, name in enumerate(period.features)}
    return [position[name] for name in features]


def find_episodes(periods: Iterable[Period], model: Model) -> list[Episode]:
    episodes: list[Episode] = []
    latest: dict[tuple[str | None, str | None], Episode] = {}
    for period in periods:
        columns = columns_of(period, model.features) if period.suspects else []
        for suspect in period.suspects:
            lowest, highest, worst = (
                unpacked(row)[columns] for row in (suspect.lowest, suspect.highest, suspect.worst)
            )
            key, margin = (suspect.src_ip, suspect.dest_ip), float(margins(model, worst[None])[0])
            episode = Episode(suspect, suspect.first_s, suspect.last_s, lowest, highest, margin)
            if key in latest and latest[key].is_near(episode):
                latest[key].take(episode)
            elif margin >= 0:
                episodes.append(episode)
                latest[key] = episode
    return episodes


def _seems_harmless(episode: Episode, returns: int) -> bool:
    if returns >= HABIT_EPISODES:
        return episode.margin <= HABIT_MARGIN
    is_blip = episode.last_s - episode.first_s <= BLIP_S and episode.suspect.kind not in FLOODS
    return is_blip and episode.margin <= DOUBTFUL_MARGIN


def split_episodes(episodes: list[Episode]) -> tuple[list[Episode], list[Episode]]:
    """(attacks, false alarms). Other views of an attack, and its attacker's weaker moments, go with the attack."""
    returns = Counter(episode.key for episode in episodes)
    sure = [episode for episode in episodes if not _seems_harmless(episode, returns[episode.key])]
    attackers = {episode.suspect.src_ip for episode in sure} - {None}

    def is_attack(episode: Episode) -> bool:
        related = (other for other in sure if not episode.hosts or episode.hosts & other.hosts)
        return episode.suspect.src_ip in attackers or any(map(episode.is_near, related))

    verdicts = [(episode, is_attack(episode)) for episode in episodes]
    return [episode for episode, held in verdicts if held], [episode for episode, held in verdicts if not held]
