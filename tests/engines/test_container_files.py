"""Command lines, and the kernel's files as its documentation lays them out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.probe import host
from datapilot.probe.containers import cgroups, client, network

ID = "ab" * 32


@pytest.fixture(autouse=True)
def _node_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DATAPILOT_NODE_DIR", str(tmp_path / "node"))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@pytest.mark.parametrize(
    ("line", "has_own_network"),
    [
        ("docker run img:1 secret", True),
        ("docker -H unix:///x --debug container run -it --rm -e A=b -v/a:/b img:1 -d --network host", True),
        ("podman --root run run -itv /a:/b --detach=false --name run img:1", True),
        ("docker run --newer-switch --net host -- img:1 secret", False),
        ("podman run --pod p img:1", False),
        ("docker run --network=container:other img:1", False),
    ],
)
def test_the_image_is_found_and_only_the_id_file_is_added(line, has_own_network):
    launch = client.launching(line.split())
    assert (launch.image, launch.has_own_network) == ("img:1", has_own_network)
    added = launch.command.index(f"--cidfile={launch.id_file}")
    assert launch.command[added - 1] == "run"
    assert launch.command[:added] + launch.command[added + 1 :] == line.split()


@pytest.mark.parametrize("line", ["docker", "docker exec c run", "docker run -itd img", "podman run --detach img"])
def test_commands_that_wait_for_no_new_container(line):
    assert client.launching(line.split()) is None


def test_the_command_is_unchanged_where_no_id_file_can_be_written(tmp_path):
    (tmp_path / "node").write_text("not a folder")
    assert client.launching(["docker", "run", "img"]).command == ["docker", "run", "img"]


@given(st.lists(st.sampled_from(["run", "--", "-", "-=", "-d=", "-e", "--cidfile", "--rm", "x", ""]) | st.text("-=di")))
def test_any_command_line_keeps_its_words(words):
    launch = client.launching(["docker", "run", *words])
    assert launch is None or launch.command[len(launch.command) - len(words) :] == words


def test_cgroup_v2_under_systemd_on_a_logical_volume(tmp_path, monkeypatch):
    write(
        tmp_path, {"devices/sda/sda2/dev": "", "devices/sdb/dev": "", "devices/dm-0/slaves/.keep": "", "by/.keep": ""}
    )
    (tmp_path / "devices/dm-0/slaves/sda2").symlink_to(tmp_path / "devices/sda/sda2")
    for number, name in (("8:0", "sda"), ("8:16", "sdb"), ("253:0", "dm-0")):
        (tmp_path / "by" / number).symlink_to(tmp_path / "devices" / name)
    monkeypatch.setattr(cgroups, "BLOCK_DEVICES", str(tmp_path / "by"))
    scope = {
        "cpu.stat": "usage_usec 2500000\nuser_usec 2000000\n",
        "memory.stat": "anon 1000\nfile 900000\nfile_mapped 200\nfile_dirty 7\n",
        "io.stat": "7:0 8:0 rbytes=100 wbytes=30 rios=1\n253:0 rbytes=100 wbytes=30\n8:16 rbytes=5 wbytes=0\n9:0 \n",
        "cgroup.procs": "",
        "container/cgroup.procs": "41\n42\n",
    }
    write(tmp_path / f"cgroup/system.slice/docker-{ID}.scope", scope)
    mounts = cgroups.hierarchies(f"30 24 0:26 / {tmp_path}/cgroup rw shared:4 - cgroup2 cgroup2 rw\n".encode())
    cgroup = cgroups.locate(mounts, ID)
    assert cgroup.counters() == {"cpu_seconds": 2.5, "disk_read_bytes": 105, "disk_written_bytes": 37}
    assert (cgroup.resident_bytes(), cgroup.members()) == (1200, [41, 42])


@pytest.mark.parametrize(
    ("blkio", "disk"), [("Total 0\n", {}), ("8:0 Read 4096\n8:0 Write 0\nTotal 4096\n", {"disk_read_bytes": 4096})]
)
def test_cgroup_v1_never_claims_to_know_writes(tmp_path, blkio, disk):
    files = {
        f"cpu,cpuacct/own/{ID}/cpuacct.usage": "1500000000\n",
        f"cpu,cpuacct/own/libpod-conmon-{ID}.scope/cpuacct.usage": "1\n",
        f"memory/own/{ID}/memory.stat": "rss 1\ntotal_cache 900000\ntotal_rss 1000\ntotal_mapped_file 200\n",
        f"blkio/own/{ID}/blkio.throttle.io_service_bytes": blkio,
    }
    write(tmp_path, files)
    lines = (f"1 2 0:3 / {tmp_path}/{name} rw - cgroup cgroup rw,{name}" for name in ("cpu,cpuacct", "memory", "blkio"))
    mounts = cgroups.hierarchies("\n".join(lines).encode())
    assert cgroups.locate(mounts, ID) is None
    cgroup = cgroups.locate(mounts, ID, search=True)
    assert (cgroup.counters(), cgroup.resident_bytes()) == ({"cpu_seconds": 1.5} | disk, 1200)


def test_loopback_is_not_network_traffic():
    table = b"Inter-|\n face |\n    lo: 9 1 0 0 0 0 0 0 9 1 0 0 0 0 0 0\n  eth0:700 2 0 0 0 0 0 0 50 1 0 0 0 0 0 0\n"
    assert network.parse_interfaces(table) == {b"eth0": (700, 50)}


def test_cpu_models():
    assert host.cpu_model(b"processor\t: 0\nmodel\t: 85\nmodel name\t: Xeon  Gold\n\nprocessor: 1\n") == "Xeon Gold"
    assert host.cpu_model(b"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n") == "Arm 0x41:0xd0c"
    assert host.cpu_model(b"") is None
