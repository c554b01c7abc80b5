"""`quickthorn train --epsilon`. What it logs comes from the options, the header and the noisy answers alone."""

import logging

from quickthorn.errors import InputError
from quickthorn.meter.cic_names import CIC_FEATURES, REVISION_2017
from quickthorn.text import printable
from quickthorn_compile.data import Dataset
from quickthorn_compile.data.cic_release import FOREIGN
from quickthorn_compile.data.names import is_cic_header
from quickthorn_compile.learners.catalogue import find_learner
from quickthorn_compile.learners.deploy import write_bundle
from quickthorn_compile.learners.training import Job
from quickthorn_compile.privacy.fitting import check_private, fit_private
from quickthorn_compile.privacy.loading import load_row_by_row

log = logging.getLogger(__name__)

WEAK_BELOW = 100
"""Units of the rarer class times epsilon, below which noise decides much of the model."""
EMPTY_FROM = 10
"""An epsilon from which the guarantee allows odds of over 20,000 to 1."""
_ADDED_SINCE_2017 = {"fwd_rst_flags", "bwd_rst_flags", "icmp_code", "icmp_type", "total_tcp_flow_time"}


def train_private(job: Job) -> None:
    assert job.epsilon is not None
    check_private(job.learner, job)
    if job.folds:
        raise InputError("--folds has no private form, since each fold would spend the budget again: see `compare`")
    if job.duplicates == "drop" or job.attack_share:
        raise InputError("dropping duplicates or drawing a share of attacks has no private form")
    if job.group and job.unit == "row":
        raise InputError("--group alone protects no device: add --unit device, or protect rows and leave --group out")
    data = load_row_by_row(job)
    trained = fit_private(data, find_learner(job.learner), job, job.epsilon)
    write_bundle([trained.source(input=data.input, revisions=_revisions(data))], job)
    unit = "any one row" if job.unit == "row" else f"all the rows of any one {job.group}"
    log.info(
        "epsilon %g protects %s; training on the same rows again spends as much more", job.epsilon, printable(unit)
    )
    if job.epsilon >= EMPTY_FROM:
        log.warning("an epsilon of %g promises next to nothing: 1 or less is usual", job.epsilon)
    if trained.estimator.class_sizes_.min() * trained.estimator.epsilon < WEAK_BELOW:
        log.warning("one class has few %ss for this epsilon, so expect a poor model: test it on other data", job.unit)


def _revisions(data: Dataset) -> dict[str, int] | None:
    """Ordinary training tells CICFlowMeter's 2017 release by its faulty values, and one row with a fault is enough."""
    columns = {*data.features, *data.left_out}.intersection(CIC_FEATURES)
    if not is_cic_header([*data.features, *data.left_out]) and data.input == "flow":
        return dict.fromkeys(sorted(columns.intersection(data.features)), FOREIGN)
    if columns & _ADDED_SINCE_2017 or 2 * len(columns) < len(CIC_FEATURES) or not columns >= set(data.features):
        return None
    log.info("going by its header, the table is of CICFlowMeter's 2017 release: the agent will measure flows likewise")
    return dict.fromkeys(data.features, REVISION_2017)
