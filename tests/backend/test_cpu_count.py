import pytest

from covey._backend import cpu_count
from covey._backend.thread_pool import get_thread_count


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "400000 100000"}, 1),
        ("3:cpu,cpuacct:/docker/a1", {"cpu/cpu.cfs_quota_us": "3000", "cpu/cpu.cfs_period_us": "1000"}, 3),
        ("2:cpuset:/\n1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, None),
    ],
)
def test_quota_is_read_from_cgroup_files(tmp_path, memberships, files, expected):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    contents["proc/self/cgroup"] = memberships
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_count.read_cpu_quota(tmp_path) == expected


def test_no_quota_without_cgroups(tmp_path):
    assert cpu_count.read_cpu_quota(tmp_path) is None


def test_default_thread_count_respects_the_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cpu_count, "read_cpu_quota", lambda: 1)
    assert get_thread_count() == 1
