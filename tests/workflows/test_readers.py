"""The formats of a workflow, and the hosts file."""

import gzip
import json

import pytest
import yaml

from slurm_advisor.errors import InputError
from slurm_advisor.formats.workflow.files import read_workflow
from slurm_advisor.formats.workflow.hosts import read_hosts
from slurm_advisor.model.workflow import Host, batch_of

DAX_2 = """<adag xmlns="http://pegasus.isi.edu/schema/DAX">
<job id="b" runtime="2"><uses file="f" link="input" size="9"/></job>
<job id="a" runtime="1"><uses file="f" link="output" size="5000"/>
  <uses file="unread" link="output" size="7"/></job>
<child ref="b"><parent ref="a"/></child></adag>"""
DAX_3 = """<adag version="3.6">
<job id="a"><profile namespace="pegasus" key="runtime">1</profile>
  <uses name="f" link="output"><metadata key="size">5000</metadata></uses></job>
<job id="b"><metadata key="runtime">2</metadata><uses name="f" link="input"/></job>
<child ref="b"><parent ref="a"/></child></adag>"""
WF_13 = """{"workflow": {"jobs": [
{"name": "a", "id": "ID1", "runtime": 1, "files": [{"name": "f", "link": "output",
"size": 5000}]},
{"name": "b", "runtime": 2, "parents": ["ID1"], "files": [{"name": "f", "link": "input"}]}]}}"""
WF_14 = WF_13.replace("jobs", "tasks").replace('"size"', '"sizeInBytes"')
WF_15 = """{"workflow": {"specification": {"files": [{"id": "f", "sizeInBytes": 5000}], "tasks": [
{"id": "a", "children": ["b"], "outputFiles": ["f"]}, {"id": "b", "inputFiles": ["f"]}]},
"execution": {"tasks": [{"id": "b", "runtimeInSeconds": 2}, {"id": "a", "runtimeInSeconds": 1}]}}}
"""
PEGASUS_5 = """x-pegasus: {apiLang: python}
pegasus: '5.0'
jobs:
- {type: job, id: b, name: p, metadata: {runtime: 2}, uses: [{lfn: f, type: input}]}
- type: job
  id: a
  name: q
  profiles:
    pegasus: {runtime: '1'}
  uses:
  - {lfn: f, type: output, metadata: {size: 5000}}
jobDependencies:
- {id: a, children: [b]}
"""
PEGASUS_JSON = json.dumps(yaml.safe_load(PEGASUS_5))
OWN = "[tasks.b]\nneeds = 'a'\nrun_time = '0:02'\n[tasks.a]\nrun_time = 1\noutput = 5000\n"
HEADER = "task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem\n"
ROWS = """R2_1,1,j_1,1,Terminated,10,14,250,0.5
M1,1,j_1,1,Terminated,5,8,50,
task_abc,1,j_2,1,Running,5,0,100,0.5
"""


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("text", [DAX_2, DAX_3, WF_13, WF_14, WF_15, PEGASUS_5, PEGASUS_JSON, OWN])
@pytest.mark.parametrize(
    "packed", [str, lambda t: gzip.compress(t.encode()), lambda t: f"\r\n{t}".encode("utf-16")]
)
def test_every_format_gives_the_same_graph(saved, text, packed):
    workflow = read_workflow(saved(packed(text)))
    assert [(task.id, task.run_s) for task in workflow.tasks()] == [("a", 1), ("b", 2)]
    assert list(workflow.edges()) == [("a", "b", 5000)]


def needs(workflow):
    return {t.id: (t.run_s, t.cpus, t.gpus, t.memory_mib, t.disk_mib) for t in workflow.tasks()}


def test_what_a_job_of_a_dax_needs(saved):
    text = """<adag version="3.6">
<executable name="fold"><profile namespace="pegasus" key="cores">12</profile></executable>
<job id="a" runtime="5" cores="24" memory="300"/>
<job id="b"><profile namespace="pegasus" key="runtime">6</profile>
  <profile namespace="pegasus" key="cores"> 48 </profile>
  <profile namespace="pegasus" key="memory">9000</profile>
  <profile namespace="pegasus" key="gpus">2</profile>
  <profile namespace="pegasus" key="diskspace">70</profile></job>
<job id="c" name="fold" runtime="7"><profile namespace="env" key="memory">lots</profile></job>
<job id="d" runtime="8"><profile namespace="condor" key="request_memory">2 GB</profile>
  <profile namespace="condor" key="request_cpus">ifThenElse(x, 1, 2)</profile></job></adag>"""
    workflow = read_workflow(saved(text))
    assert needs(workflow) == {
        "a": (5, 24, 0, 300, 0),
        "b": (6, 48, 2, 9000, 70),
        "c": (7, 12, 0, 0, 0),
        "d": (8, 1, 0, 2048, 0),
    }
    assert "expressions in condor.request_cpus are left out" in workflow.warnings[0]


def test_what_a_job_of_pegasus_5_needs(saved):
    text = """pegasus: "5.0.4"
profiles: {pegasus: {memory: 64}}
replicaCatalog:
  replicas: [{lfn: seed, pfns: [], metadata: {size: 700}}]
transformationCatalog:
  transformations:
  - name: fold
    profiles: {pegasus: {cores: 12}}
    sites: [{name: here, profiles: {condor: {request_gpus: 1}}}]
jobs:
- &first
  id: 010
  name: cut
  profiles: {pegasus: {runtime: 5, cores: 3, memory: 2 GB}}
  uses: [{lfn: seed, type: input}, {lfn: part, type: output, size: 40}]
- {<<: *first, id: "no", name: fold, uses: [{lfn: part, type: input}]}
- {id: sub, type: pegasusWorkflow, file: inner.yml, profiles: {pegasus: {runtime: 9}}, uses: }
jobDependencies: [{id: 010, children: [no, sub]}]
"""
    workflow = read_workflow(saved(text))
    assert needs(workflow) == {
        "010": (5, 3, 0, 2048, 0),
        "no": (5, 12, 1, 2048, 0),
        "sub": (9, 1, 0, 64, 0),
    }
    assert list(workflow.edges()) == [("010", "no", 40), ("010", "sub", 0)]
    assert next(workflow.tasks()).io_bytes == 740


@pytest.mark.parametrize(("system", "io_bytes"), [("Pegasus", 30), ("Makeflow", 30_000)])
def test_old_wfformat_has_the_units_of_its_own_migration(saved, system, io_bytes):
    task = {"name": "a", "runtime": 1, "bytesRead": 10, "bytesWritten": 20, "memory": 2**20}
    text = json.dumps({"wms": {"name": system}, "workflow": {"tasks": [task]}})
    (read,) = read_workflow(saved(text)).tasks()
    assert (read.io_bytes, read.memory_mib) == (io_bytes, 1000)


def test_a_montage_run_is_the_same_in_three_versions(saved, shared_data):
    path = shared_data / "workflows/wfformat/montage-chameleon-2mass-01d-001.json.gz"
    body = json.loads(gzip.decompress(path.read_bytes()))["workflow"]
    sizes = {file["id"]: file["sizeInBytes"] for file in body["specification"]["files"]}
    runs = {run["id"]: run["runtimeInSeconds"] for run in body["execution"]["tasks"]}
    for run_key, size_key in (("runtime", "size"), ("runtimeInSeconds", "sizeInBytes")):
        tasks = [
            {
                "name": task["id"],
                "parents": task["parents"],
                run_key: runs[task["id"]],
                "files": [
                    {"name": file, "link": link, size_key: sizes[file]}
                    for link in ("input", "output")
                    for file in task[f"{link}Files"]
                ],
            }
            for task in body["specification"]["tasks"]
        ]
        older = read_workflow(saved(json.dumps({"workflow": {"tasks": tasks}})))
        assert sorted(older.edges()) == sorted(read_workflow(path).edges())
        assert {task.id: task.run_s for task in older.tasks()} == runs


def test_our_format_in_full(saved):
    workflow = read_workflow(
        saved("""version = 1
defaults = { sensitive = true, memory = "2G" }
[tasks.a]
run_time = "1h 30m"
output = "1K"
[tasks.b]
command = "echo $HOME"
needs = { a = "1.5 MiB" }
run_time_on = { h1 = 5, h2 = "1:00:00" }
time_limit = "2h"
sensitive = false
gpus = 2
memory = 100
[tasks.c]
needs = ["a"]
""")
    )
    a, b, c = workflow.tasks()
    assert (a.run_s, a.sensitive, a.memory_mib) == (5400, True, 2048)
    assert (b.run_s, b.run_s_on, b.time_limit_s) == (None, {"h1": 5, "h2": 3600}, 7200)
    assert (b.command, b.sensitive, b.device, b.memory_mib) == ("echo $HOME", False, "gpu", 100)
    assert list(workflow.edges()) == [("a", "b", 1.5 * 2**20), ("a", "c", 1024)]
    assert c.run_s == 5400
    assert "no run time count as 5400 s: 1, the first in task 'c'" in workflow.warnings[0]


@pytest.mark.parametrize(
    "text", [ROWS, HEADER + ROWS, ("Title\n" + HEADER + ROWS).replace(",", ";")]
)
def test_alibabas_table(saved, text):
    workflow = read_workflow(saved(text))
    assert [(task.id, task.dag, task.run_s, task.cpus) for task in workflow.tasks()] == [
        ("j_1/M1", "j_1", 3, 1),
        ("j_1/R2_1", "j_1", 4, 3),
        ("j_2/task_abc", "j_2", 0, 1),
    ]
    assert list(workflow.edges()) == [("j_1/M1", "j_1/R2_1", 0)]
    assert len(read_workflow(saved(text), "1").graph) == 2
    assert list(read_workflow(saved(text), "j_2").graph) == ["j_2/task_abc"]
    with pytest.raises(InputError, match="no job 'j_9'"):
        read_workflow(saved(text), "j_1, j_9")


def test_a_batch_keeps_equal_names_apart(saved):
    batch = batch_of([read_workflow(saved(OWN))] * 2)
    assert [task.dag for task in batch.tasks()] == ["input#1"] * 2 + ["input#2"] * 2
    assert list(batch.edges())[1] == ("input#2/a", "input#2/b", 5000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OWN + "needs = ['b']", "in a cycle: b -> a -> b"),
        (OWN + "needs = ['a']", "in a cycle: a -> a"),
        (OWN + "needs = ['z']", "task 'a' has the unknown parent 'z'"),
        (OWN + "sensitve = true", "tasks.a: unknown key 'sensitve'; did you mean 'sensitive'"),
        (OWN + "sensitive = 'no'", "tasks.a.sensitive: should be true or false"),
        (OWN + "memory = 'lots'", "tasks.a.memory: should be a size"),
        (OWN + "time_limit = nan", "tasks.a.time_limit: should be seconds"),
        ("version = 2\n" + OWN, "version 2 is newer"),
        ("", "it has no tasks"),
        ("a shopping list", "not valid TOML"),
        ('<!DOCTYPE adag [<!ENTITY ha "ha">]>' + DAX_2, "declares the XML entity 'ha'"),
        (DAX_2[:-3], "not valid XML.*line 5"),
        (DAX_2.replace('id="b"', 'id="a"'), "two tasks are named 'a'"),
        (DAX_2.replace('"2"', '"soon"'), "task 'b': run time: should be a number"),
        (PEGASUS_5.replace("[b]", "[b"), "line 13: not valid YAML"),
        (PEGASUS_5.replace("[b]", "b"), r"jobDependencies\[0\].children: should be a list"),
        (PEGASUS_5.replace("id: b, ", ""), r"jobs\[0\].id: is missing"),
        (PEGASUS_5.replace("runtime: 2", "memory: lots"), "task 'b': memory: should be a size"),
        ("pegasus: '5.0'\nsites: []", "no key 'jobs'"),
        pytest.param("jobs: " + "[" * 100_000, "not valid YAML", id="deep"),
        pytest.param(
            f"x: &j {{id: a, uses: [&u {{lfn: f}}{', *u' * 500}]}}\n".replace(
                "lfn: f", ", ".join(["lfn: f", *(f"k{n}: v" for n in range(500))])
            )
            + f"jobs: [{'*j, ' * 500}]",
            "aliases repeat",
            id="aliases",
        ),
        ("<html/>", "no DAX"),
        ('{"hosts": []}', "not WfFormat"),
        (WF_15.replace('["b"]', "7"), "task 'a': children: should be a list"),
        (HEADER + ROWS.replace("R2_1", "R2_7"), "unknown parent 'j_1/7'"),
        (HEADER + ROWS.replace("10,14", "1.010,1.014"), "line 2: times should be whole"),
        (HEADER + ROWS + "M1,1,j_3", "line 5: it has 3 cells"),
    ],
)
def test_a_bad_workflow_is_named_with_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"input: .*{cause}"):
        read_workflow(saved(text))


def test_a_host_is_untrusted_unless_it_says_so(saved):
    hosts = [{"name": "a"}, {"name": "b", "gpus": 2, "server": "s", "trusted": True}]
    platform = read_hosts(saved(json.dumps({"hosts": hosts})))
    assert platform.hosts == (Host("a"), Host("b", 1, True, device="both", server="s", gpus=2))
    assert "125 MB/s" in platform.assumptions[0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"hosts": []}, "should list 1 to"),
        ({"hosts": [{"name": "a"}] * 2}, "two hosts are named 'a'"),
        ({"hosts": [{"name": "a", "speed": 0}]}, "host 'a': speed: should be a number from"),
        ({"hosts": [{"name": "a", "trusted": "false"}]}, "trusted: should be true or false"),
        ({"bandwidth_bytes_per_s": 0}, "bandwidth_bytes_per_s: should be"),
        ({"switches": [{"name": "s", "hosts": ["z"]}]}, "switch 's': hosts: 'z' is unknown"),
    ],
)
def test_a_bad_hosts_file_is_named_with_its_cause(saved, keys, cause):
    with pytest.raises(InputError, match=f"input: .*{cause}"):
        read_hosts(saved(json.dumps({"hosts": [{"name": "a"}]} | keys)))


def test_every_public_file_reads(shared_data):
    read = {path.name: read_workflow(path) for path in (shared_data / "workflows").rglob("*.*")}
    sizes = {name: (len(each.graph), len(each.graph.edges)) for name, each in read.items()}
    assert sizes["montage-1000.xml.gz"] == (1000, 2485)
    assert sizes["epigenomics-46.xml"] == (47, 54)
    assert sizes["atacseq-dirt02-001.json.gz"][0] == 265
    assert sizes["alibaba-2018-sample.csv.gz"][0] == 55_874
    assert len({task.dag for task in read["alibaba-2018-sample.csv.gz"].tasks()}) == 2120
    odd = read["epigenomics-997.xml.gz"]
    assert "negative file sizes count as zero: 209," in odd.warnings[0]
    assert "negative run times count as zero: 57," in odd.warnings[1]
    assert min(task.run_s for task in odd.tasks()) == 0 == min(size for *_, size in odd.edges())
