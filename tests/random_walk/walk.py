"""Take random steps as users, an admin and bad luck would, with rounds of advice in between."""

import time
from random import Random

from tests.random_walk.checker import GRACE_S, Checker
from tests.random_walk.policy import FLAGS, LIMITS, PREEMPTIONS, TWIN_FAULTS, Policy
from tests.random_walk.processes import Advisor, Slurm
from tests.random_walk.view import ENDED, is_ours

# Steps are dealt from this deck, so that a short walk takes each kind.
DECK = {
    **{"submit": 24, "crowd": 4, "submit_urgent": 4, "cancel": 10, "finish": 10, "requeue": 5},
    **{"hold": 8, "release": 7, "edit": 14, "raise_job": 9, "change_policy": 4, "revert": 2},
    **{"slurmdbd_down": 1, "slurmdbd_up": 4, "partitions_down": 3, "partitions_up": 8},
    **{"restart_slurmctld": 1, "kill_slurmctld": 1, "kill_advisor": 1, "apply_by_hand": 1},
    "borrow": 1,
}
# On the empty cluster these are sure to bring a loan, a lift, a revert and a preemption.
OPENING = (
    *("change_policy", "borrow", "fill", "revert", "submit_urgent"),
    *("slurmdbd_down", "slurmdbd_up"),
)
ADVISED_AT_ONCE = ("change_policy", "fill", "crowd", "partitions_down")
PARTITION_LISTS = (*["main"] * 5, "big", "short", "top", "main,big", "main,short", "main,top")
QOS_NAMES = (*["normal"] * 6, "high", "high", "onejob", "fourcpus")
MINUTES = (5, 10, 15, 60, 120, 240)
NODES_OF = {"main": "n1 n3 n4", "big": "n3 n4", "short": "n1 n2", "top": "n4"}
MOST_WAITING = 24
SURE_S = 120  # to wait for what the opening is sure to bring
ROUND_CHANCE = 0.2  # after other steps; a round waits a second for slurmdbd


class Walk:
    def __init__(self, cluster, folder, seed):
        self.cluster, self.seed, self.story = cluster, seed, folder / "steps.txt"
        self.advisor, self.slurm = Advisor(cluster, folder), Slurm(cluster)
        cluster.run("sacctmgr", "--immediate", "add", "qos", "onejob_loan", "MaxJobsPerUser=2")
        self.checker = Checker(cluster, self.advisor.state_dir)
        self.counts = self.checker.counts
        self._decks, self._dealer = {}, Random(seed)
        self._random, self._began = Random(seed), time.monotonic()

    def step(self, number):
        """The seed fixes the kinds of steps. Which job they hit depends on Slurm's timing too."""
        self._random = Random(f"{self.seed} {number}")
        cards = [name for name, count in DECK.items() for _ in range(count)]
        name = OPENING[number] if number < len(OPENING) else self._deal("steps", cards)
        luck = self._random.random()
        self.tell(f"{number} at {time.monotonic() - self._began:.1f} s: {name}", indent="")
        self.counts["steps"] += 1
        self.checker.look()
        getattr(self, name)()
        if name in ADVISED_AT_ONCE or luck < ROUND_CHANCE:
            self.round()

    def round(self, by=None):
        self.tell("round")
        self.checker.begin_round()
        self._expect_no((by or self.advisor.round)())
        self.checker.end_round()
        self.counts["rounds"] += 1
        self.counts["rounds without slurmdbd"] += not self.slurm.has_slurmdbd
        if lifts := {job.id: job.lift for job in self.checker.view.jobs.values() if job.lift}:
            self.tell(f"lifts: {lifts}")

    # Users.

    def submit(self):
        pick = self._random.choice
        for _ in range(self._random.randint(1, 3)):
            partitions = pick(PARTITION_LISTS)
            sizes = ["-n1", "-n4", "-N1 --exclusive"]
            sizes += ["-N2 --exclusive", "-N4 --exclusive"] * partitions.startswith("main")
            array = pick([""] * 6 + ["--array=1-3", "--array=1-10%2"])
            minutes, node = pick(MINUTES), pick(NODES_OF[partitions.split(",")[-1]].split())
            wish = pick(["", "", "", f"-w {node}", self._deadline(minutes)])
            self._sbatch(
                f"-p {partitions} -q {pick(QOS_NAMES)} -t {minutes} {pick(sizes)} {array} {wish}"
            )
        self._trim()

    def crowd(self, high=0.4, wishes=0.3):
        """Queue long jobs ahead of short ones, which is worth advice.

        One may have the QOS high, one a deadline, and one a named node.
        """
        user = self._random.choice(self.cluster.users)
        for minutes in (60, 240, 180, 10, 5):
            partitions = self._random.choice(["main", "main,big"])
            qos = "high" if minutes == 180 and self._random.random() < high else "normal"
            size = "-N4" if minutes == 60 else "-N2"
            wish = {240: self._deadline(minutes), 10: "-w n3"}.get(minutes, "")
            wish *= self._random.random() < wishes
            self._sbatch(f"-p {partitions} -q {qos} -t {minutes} {size} --exclusive {wish}", user)
        self._trim()

    def borrow(self):
        """Make room beside a capped user. Then requeue a borrower, whose loan must go back."""
        self.partitions_up()
        if others := [job.id for job in self.checker.view.jobs.values() if job.state == "PENDING"]:
            self._run("scancel", *others)
        for _ in range(3):
            self.finish()
        self._sbatch("-p main -q onejob -t 10 -n1 --array=1-4")

        def running(qos):
            jobs = self.checker.view.jobs.values()
            return [job for job in jobs if (job.qos, job.state) == (qos, "RUNNING")]

        patience_s = 5 if self.counts["pending loans checked"] else SURE_S
        self._wait(lambda: running("onejob") and self._has_settled(), patience_s)
        self.round()
        if any(job.is_lent for job in self.checker.view.jobs.values()):
            self._wait(lambda: running("onejob_loan"), patience_s)
        if job := next(iter(running("onejob_loan")), None):
            self._change(job, "scontrol", "requeue", job.id)
            self._wait(lambda: self.checker.view.jobs[job.id].state == "PENDING", 2 * patience_s)
            self._random.choice([self.round, self.revert_now])()

    def fill(self):
        self.cluster.cancel_all()
        self.cluster.fill("--time=60", user=self.cluster.users[0])
        self.crowd(high=0, wishes=0)
        self._wait(self._has_settled, SURE_S)

    def submit_urgent(self):
        seen = self.counts["preemptions"]
        self._sbatch("-p top -q high -t 5 -N1 --exclusive")
        if not seen:
            self._wait(lambda: self.counts["preemptions"], SURE_S)

    def cancel(self):
        if job := self._pick(lambda job: job.state == "PENDING"):
            self._change(job, "scancel", job.id)

    def finish(self):
        if job := self._pick(lambda job: job.state == "RUNNING"):
            self._change(job, "scancel", job.id)

    def requeue(self):
        if job := self._pick(lambda job: job.state in ("RUNNING", *ENDED)):
            self._bring_back([job])

    def hold(self):
        if job := self._pick(lambda job: job.is_eligible):
            self._change(job, "scontrol", "hold", job.id)

    def release(self):
        if job := self._pick(lambda job: job.state == "PENDING" and not job.is_eligible):
            self._bring_back([job])

    def edit(self):
        pick = self._random.choice
        edits = [f"TimeLimit={pick(MINUTES)}", f"QOS={pick(QOS_NAMES)}", "Nice=200"]
        edit = pick([*edits, f"Partition={pick(PARTITION_LISTS)}"])
        if job := self._pick(lambda job: job.state == "PENDING"):
            self._update(job, edit, user=job.user)

    # The admin.

    def raise_job(self):
        """Raise a long job by little, so that a lift is tempted to pass it."""
        job = self._pick(lambda job: job.is_eligible and job.minutes >= 60)
        if not job:
            return
        ways = ["SiteFactor=300", "Nice=-300"]
        ways += [f"Priority={job.priority + 300}"] * (len(job.partitions) == 1)
        self._update(job, self._random.choice(ways))

    def change_policy(self):
        pick, is_first = self._random.choice, not self.counts["policies"]
        policy = Policy(
            pick([each for each in PREEMPTIONS if each.mode != "off" and not each.within])
            if is_first
            else self._deal("preemptions", PREEMPTIONS),
            "" if is_first else self._deal("flags", FLAGS),
            "" if is_first else self._deal("limits", LIMITS),
            qos_weight=pick([300, 2000]),
            short_yields=is_first or self._deal("yields", [True, True, False]),
            twin_fault="" if is_first else self._deal("twins", TWIN_FAULTS),
        )
        # Under INCR_ONLY a weight that drifts would leave priorities high with no help from us.
        if not policy.never_falls:
            policy = policy._replace(
                fair_share_weight=pick([0, 1000, 10_000]), size_weight=pick([0, 500])
            )
        self.tell(policy)
        self.counts["policies"] += 1
        self.slurm.start_slurmdbd()
        self.checker.cluster_changed(policy)
        policy.write(self.cluster)
        if not is_first:
            self.crowd()

    def revert(self):
        if not any(job.lift for job in self.checker.view.jobs.values()):
            self.round()
        self.revert_now()

    def revert_now(self):
        """Revert, and then bring back jobs whose factor was out of sight."""
        checker = self.checker
        checker.begin_revert()
        carried = [job_id for job_id, factor in checker.factors.items() if is_ours(factor)]
        self._expect_no(self.advisor.command("revert"))
        checker.end_revert()
        self.counts["reverts"] += 1
        self.counts["factors reverted"] += sum(not checker.factors[job_id] for job_id in carried)
        hidden = [job for job in checker.view.jobs.values() if not job.is_eligible]
        hidden = [job for job in hidden if job.id in checker.ever_lifted]
        self._random.shuffle(hidden)
        hidden.sort(key=lambda job: job.id not in carried)
        self.counts["brought back after revert"] += self._bring_back(hidden[:4])

    def apply_by_hand(self):
        if self.advisor.runs:
            self.tell("stop the daemon")
            self.checker.begin_revert()
            self._expect_no(self.advisor.stop())
            self.checker.end_revert()
            self.counts["reverts by a stop"] += 1
        self.round(by=lambda: self.advisor.command("apply"))

    # Faults.

    def slurmdbd_down(self):
        """The daemon goes by the QOS that it last read, though each of its rounds is a reload."""
        self.slurm.start_slurmdbd()
        self.counts["faults: slurmdbd down"] += 1
        self.round()
        self.slurm.stop_slurmdbd()
        self.crowd(high=1)
        seen = self.counts["lifts checked"]
        self.round()
        self.counts["lifts checked without slurmdbd"] += self.counts["lifts checked"] - seen

    def slurmdbd_up(self):
        self.slurm.start_slurmdbd()

    def partitions_down(self):
        names = list(self.checker.view.partitions)
        self.counts["faults: partitions down"] += 1
        self._set_partitions(self._deal("outages", [names, ["main"], ["big", "top"]]), "DOWN")

    def partitions_up(self):
        partitions = self.checker.view.partitions
        self._set_partitions([name for name in partitions if not partitions[name].up], "UP")

    def restart_slurmctld(self):
        self.counts["faults: slurmctld restarted"] += 1
        self.checker.cluster_changed()
        self.slurm.restart_slurmctld()
        self._cancel_frozen()

    def kill_slurmctld(self):
        self.counts["faults: slurmctld killed"] += 1
        self.checker.cluster_changed()
        self.slurm.kill_slurmctld()
        self._cancel_frozen()

    def kill_advisor(self):
        if not self.advisor.runs:
            self.round()
        self.crowd()
        self.counts["faults: advisor killed"] += 1
        self.checker.begin_round()
        self.advisor.kill_in_round(self._random.uniform(0.5, 1.3))
        self.checker.end_round(killed=True)
        if self._random.random() < 0.6:
            self.tell("revert")
            self.revert_now()

    # Plumbing.

    def _deal(self, name, cards):
        if not self._decks.get(name):
            self._decks[name] = self._dealer.sample(cards, len(cards))
        return self._decks[name].pop()

    def _pick(self, suits):
        """Half of the time, pick a job that has been lifted."""
        jobs = [job for job in self.checker.view.jobs.values() if suits(job)]
        lifted = [job for job in jobs if job.id in self.checker.ever_lifted]
        jobs = lifted if self._random.random() < 0.5 and lifted else jobs
        return self._random.choice(jobs) if jobs else None

    def _sbatch(self, options, user=None):
        user = user or self._random.choice(self.cluster.users)
        argv = (
            "sbatch",
            "--parsable",
            "-o",
            "/dev/null",
            *options.split(),
            "--wrap=exec sleep 900",
        )
        done = self.cluster.run(*argv, user=user, check=False)
        self.tell(f"{user}: sbatch {options} -> {(done.stdout or done.stderr).strip()}")

    def _deadline(self, minutes):
        spare = self._random.choice([60, 600, 300 * 24 * 60])
        return f"--deadline=now+{minutes + spare}minutes"

    def _has_settled(self):
        jobs = self.checker.view.jobs.values()
        return all(job.is_eligible or job.state == "RUNNING" for job in jobs)

    def _trim(self):
        """Cancel the oldest waiting jobs, lest the queue only grow."""
        waiting = [job for job in self.checker.look().jobs.values() if job.state == "PENDING"]
        waiting.sort(key=lambda job: job.submit_s)
        if oldest := [job.id for job in waiting[:-MOST_WAITING]]:
            self._run("scancel", *oldest)

    def _cancel_frozen(self):
        jobs = self.checker.look().jobs.values()
        # An array is asked as a whole, which splits off no task.
        job_ids = {job.id.partition("_")[0] for job in jobs if job.state not in ENDED}
        if frozen := self.slurm.refusing_updates(job_ids):
            self.counts["jobs that Slurm froze"] += len(frozen)
            self._run("scancel", *frozen)

    def _update(self, job, edit, user=None):
        self.checker.job_changed(job.id, edit)
        self._run("scontrol", "update", f"JobId={job.id}", edit, user=user)
        if self.checker.policy.short_yields:
            self.slurm.outlast_backfill(job.id)

    def _change(self, job, *argv):
        self.checker.job_changed(job.id)
        self._run(*argv, user=job.user)

    def _bring_back(self, jobs):
        """Make running, ended, held and deferred jobs eligible. Return how many sprio showed."""
        for job in jobs:
            self._change(
                job, "scontrol", "release" if job.state == "PENDING" else "requeue", job.id
            )
        if self.checker.is_reverted:
            self._wait(lambda: not any(map(self._still_carries, jobs)), GRACE_S + 2)
        away, shown = {job.id for job in jobs}, set()

        def are_back():
            for job in [job for job in self.checker.view.jobs.values() if job.id in away]:
                if job.is_eligible:
                    shown.add(job.id)
                if job.is_eligible or job.state not in ("PENDING", "COMPLETING"):
                    away.remove(job.id)
                elif job.state == "PENDING":  # Slurm defers a requeued job for two minutes
                    self.cluster.run(
                        "scontrol", "update", f"JobId={job.id}", "StartTime=now", check=False
                    )
            return not away

        self._wait(are_back, 3)
        return len(shown)

    def _still_carries(self, job):
        is_back = job.id in (jobs := self.checker.view.jobs) and jobs[job.id].state not in ENDED
        return is_back and is_ours(self.checker.factors.get(job.id, 0))

    def _set_partitions(self, names, state):
        for name in names:
            self.checker.cluster_changed()
            self._run("scontrol", "update", f"PartitionName={name}", f"State={state}")

    def _wait(self, condition, patience_s):
        """Look until the condition holds. It need not: Slurm may have other plans."""
        deadline = time.monotonic() + patience_s
        while self.checker.look() and not condition() and time.monotonic() < deadline:
            time.sleep(0.2)

    def _run(self, *argv, user=None):
        """Slurm may refuse, as the job may have started or ended since we looked."""
        done = self.cluster.run(*argv, user=user, check=False)
        self.tell(f"{user or 'root'}: {' '.join(argv)} {done.stderr.strip()}")

    def _expect_no(self, error):
        if error:
            self.checker.findings.append(f"error: {error}")

    def tell(self, text, indent="    "):
        with self.story.open("a") as story:
            print(indent + str(text), file=story)
