import pytest

from slurm_advisor.formats.history.sacct.bulk import column_of
from slurm_advisor.formats.history.sacct.submit_line import read_submit_lines


def stated(line):
    columns = read_submit_lines(column_of([line]))
    del columns["asked_gpus"]
    return {name: value for name, (value,) in columns.items() if value}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-p a,b", {"asked_partitions": "a,b"}),
        ("-pa,b --part c,d", {"asked_partitions": "c,d"}),
        ("-p a,b --partition=a", {}),
        ("-H --exclusive -N 2 --mem 4G -a 1-9:2,20%3", {"throttle": 3}),
        ("--array=1-9", {}),
        ("--time-min 1:00:00 --time=600", {"time_min_s": 3600}),
        ("--nice", {"nice": 100}),
        ("--nice=-7", {"nice": -7}),
        ("--nice=9999999999", {}),
        ("-d 12", {"dependency": "afterany:12"}),
        ("--depend=afterok:1:2_*?after:3+10", {"dependency": "afterok:1:2_*?after:3+10"}),
        ("-d afterok:1,secret", {}),
        ("--gres=fpga:1,gpu:1g.10gb:2", {"gpu_type": "1g.10gb"}),
        ("--gpus-per-node a100:2", {"gpu_type": "a100"}),
        ("--gres=gpu:2,fpga:1 -G 4", {}),
        ("job.sh -p a,b --nice", {}),
        ("--requeue job.sh -d 5", {"requeue": "yes"}),
        ("--requeue --no-requeue", {"requeue": "no"}),
        ("--wrap sleep 30 &&\ntrue --partition a,b", {"asked_partitions": "a,b"}),
        ("--wrap cut -d , -p", {}),
    ],
)
def test_options(options, expected):
    assert stated(f"/usr/bin/sbatch {options} job.sh") == expected


@pytest.mark.parametrize("command", ["srun", "/usr/bin/salloc"])
def test_only_a_batch_job_can_be_requeued(command):
    assert stated(f"{command} --nice=3 true") == {"nice": 3, "requeue": "no"}


@pytest.mark.parametrize("piece", [" -H", " --wrap", " -p", " --x", "-", ",gpu:", " --nice", "1"])
def test_a_long_line_is_read_up_to_where_it_stops_making_sense(piece):
    assert stated("sbatch -d 7 --gres=" + piece * 50_000)["dependency"] == "afterany:7"
