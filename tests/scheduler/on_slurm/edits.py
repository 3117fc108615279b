"""Ways to take a feature out of a record. Each makes a function of a history and a cluster."""

from dataclasses import replace

from slurm_advisor.model.history import History


def jobs(only=None, **values):
    """Set columns, for all jobs or for the one of this name."""

    def edit(history, cluster):
        runs = (run._replace(**values) if only in (None, run.name) else run for run in history)
        return History.of(runs), cluster

    return edit


def no_job(name):
    return lambda history, cluster: (history.where(history["name"] != name), cluster)


def eligible_at_once(history, cluster):
    return History.of(run._replace(eligible_s=run.submit_s) for run in history), cluster


def parts_singly(history, cluster):
    return History.of(r._replace(job_id=r.job_id.replace("+", "00")) for r in history), cluster


def late(name):
    """Let a job arrive after all others have started."""

    def edit(history, cluster):
        return jobs(name, eligible_s=int(history["start_s"].max()) + 60)(history, cluster)

    return edit


def site(**values):
    return lambda history, cluster: (history, replace(cluster, **values))


def scheduler(**values):
    def edit(history, cluster):
        return history, replace(cluster, scheduler=replace(cluster.scheduler, **values))

    return edit


def every(kind, **values):
    """Set fields of all partitions, QOS or associations."""

    def edit(history, cluster):
        changed = tuple(replace(each, **values) for each in getattr(cluster, kind))
        return history, replace(cluster, **{kind: changed})

    return edit


def no_charges(history, cluster):
    return every("associations", usage=0.0)(*jobs(billing=0)(history, cluster))


def flat_accounts(history, cluster):
    flat = (replace(each, parent=each.parent and "root") for each in cluster.associations)
    return history, replace(cluster, associations=tuple(flat))
