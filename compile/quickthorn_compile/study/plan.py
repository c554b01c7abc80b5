"""What to compare: options, or a study file with its variations, become a list of experiments."""

import os
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from quickthorn.config.reader import read_settings
from quickthorn.config.values import Section
from quickthorn.errors import InputError
from quickthorn_compile.learners.catalogue import LEARNERS, find_learner
from quickthorn_compile.learners.fitting import check_task
from quickthorn_compile.learners.settings import Settings
from quickthorn_compile.study.splits import Split

STUDY_VERSION = 1
DEFAULT_LEARNERS = ("cart", "random-forest", "xgboost", "lightgbm", "catboost", "logistic", "naive-bayes")
DEFAULT_PRIVATE_LEARNERS = ("naive-bayes", "logistic", "linear-svm", "random-forest")


class Experiment(Settings, frozen=True, kw_only=True):
    name: str = ""
    data: tuple[str, ...] = ()
    learners: tuple[str, ...] = ()
    epsilon: tuple[Annotated[float, Meta(gt=0, le=1e6)], ...] = ()
    split: Split | None = None
    folds: Annotated[int, Meta(ge=2, le=100)] = 5
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1
    """How many times the folds are drawn anew."""
    real_share: Annotated[float, Meta(gt=0, lt=1)] | None = None
    """The share of attacks in real traffic, where the table's is higher. F1 is worked out for it too."""

    @property
    def scores_records_once(self) -> bool:
        """A home page that is asked for a thousand times would otherwise decide a whole fold."""
        return self.duplicates == "together"

    @property
    def splitting(self) -> Split:
        return self.split or ("time" if self.time else "stratified")


class Study(NamedTuple):
    title: str
    about: str
    experiments: list[Experiment]


# In a study file every setting is optional, at the top and in each variation, which inherits what it leaves unset.
_Variation: Any = msgspec.defstruct(
    "Variation",
    [(field.name, field.type | None, None) for field in msgspec.structs.fields(Experiment)],
    bases=(Section,),
)
_StudyFile: Any = msgspec.defstruct(
    "StudyFile",
    [
        ("version", int, STUDY_VERSION),
        ("title", str, ""),
        ("about", str, ""),
        ("variations", tuple[_Variation, ...], ()),
    ],
    bases=(_Variation,),
)


def _given(values: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _find_data(patterns: tuple[str, ...], folders: list[Path]) -> tuple[str, ...]:
    files: list[str] = []
    for pattern in patterns:
        expanded = os.path.expanduser(pattern)  # noqa: PTH111 (Path's raises for an unknown user)
        found = next(filter(None, (_matches(folder / expanded) for folder in folders)), None)
        if not found:
            raise InputError(f"the study's data {pattern!r} is not in {folders[0]}: name its folder with --data-dir")
        files += map(str, found)
    return tuple(files)


def _matches(pattern: Path) -> list[Path]:
    return [pattern] if pattern.exists() else sorted(pattern.parent.glob(pattern.name))


def _experiment(values: dict[str, object], files: list[Path], folders: list[Path]) -> Experiment:
    experiment = Experiment.parse(values)
    data = tuple(map(str, files)) or _find_data(experiment.data, folders)
    if not data:
        raise InputError("name the tables to compare learners on, or a study file with data (-c STUDY)")
    names = experiment.learners or (DEFAULT_PRIVATE_LEARNERS if experiment.epsilon else DEFAULT_LEARNERS)
    if "all" in map(str.lower, names):
        names = tuple(name for name in LEARNERS if LEARNERS[name].multiclass or experiment.task != "multiclass")
    learners = tuple(dict.fromkeys(find_learner(name).name for name in names))
    for name in learners:
        check_task(LEARNERS[name], experiment)
    if not experiment.epsilon:
        experiment.refuse_privacy_options()
    epsilon = tuple(sorted(set(experiment.epsilon)))
    return msgspec.structs.replace(experiment, data=data, learners=learners, epsilon=epsilon)


def plan_study(path: Path | None, files: list[Path], data_dir: Path | None, options: dict[str, object]) -> Study:
    """Options outrank a variation, which outranks the top of its file. `files` replace the file's data."""
    overrides = _given(options | {"data": None})
    if path is None:
        return Study("Comparison of learners", "", [_experiment(overrides, files, [])])
    study = read_settings(path, _StudyFile, STUDY_VERSION, what="study file")
    folders = [data_dir, path.parent] if data_dir else [path.parent]
    experiments = []
    for number, variation in enumerate(study.variations or [_Variation()], 1):
        name = {"name": f"variation {number}"} if len(study.variations) > 1 else {}
        values = _given(msgspec.structs.asdict(study)) | name | _given(msgspec.structs.asdict(variation)) | overrides
        experiments.append(_experiment(values, files, folders))
    return Study(study.title or path.stem, study.about, experiments)
