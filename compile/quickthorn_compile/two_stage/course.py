"""What the training of the two stages has in common."""

from collections.abc import Sequence

import numpy as np

from quickthorn.model import BENIGN
from quickthorn_compile.hosts.corpus import Lesson
from quickthorn_compile.hosts.fitting import Fitter, network_folds
from quickthorn_compile.hosts.rows import Examples
from quickthorn_compile.hosts.training import Course
from quickthorn_compile.labels import LabelledFile
from quickthorn_compile.learners.catalogue import Learner

SYNTHETIC_SETS = (3, 3)
DETECTOR_PARAMS = {"n_estimators": 100, "learning_rate": 0.2, "max_bin": 64}
NAMER_PARAMS = {"n_estimators": 16, "learning_rate": 0.4}


class StageCourse(Course):
    def folds(self, fitter: Fitter, files: Sequence[LabelledFile], count: int) -> list[frozenset[str]]:
        """By the labels alone, so that both stages leave out the same networks and can be judged together."""
        labelled = [
            Lesson(Examples(kind, file.name, file.network, np.empty((0, 0), np.float32)), True)
            for file in files
            for kind in {attack.kind for attack in file.attacks} or {BENIGN}
        ]
        return network_folds(labelled, count, {file.network for file in files})


def small_fitter(taught: Sequence[Lesson], features: dict[str, int], learner: Learner, seed: int) -> Fitter:
    """Fewer trees than the default model has: stage 2 runs its own for every packet."""
    fitter = Fitter(taught, features, learner, seed)
    fitter.detector_params["xgboost"] = fitter.detector_params["xgboost"] | DETECTOR_PARAMS
    fitter.namer_params["xgboost"] = fitter.namer_params["xgboost"] | NAMER_PARAMS
    return fitter
