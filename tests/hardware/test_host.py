import os
import sys
from pathlib import Path

import pytest

from gpureport.hardware.bandwidth import measure_bandwidth, thread_counts
from gpureport.hardware.host import Cache, apple_family, arm_families, cpu_quota, describe_host
from gpureport.hardware.text import host_lines

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's proc and sys")


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def arm_cpuinfo(*cores):
    return "\n".join(f"processor\t: 0\nCPU implementer\t: {maker}\nCPU part\t: {part}\n" for maker, part in cores)


@linux_only
def test_the_flags_agree_with_the_kernel():
    host = describe_host()
    words = set(Path("/proc/cpuinfo").read_text().split())
    for flag in ("sse2", "sse4.1", "avx", "avx2", "fma", "f16c", "avx512f", "asimd", "asimddp"):
        assert (flag in host.flags) == (flag.replace(".", "_") in words), flag
    assert 1 <= host.usable_cpus <= host.logical_cpus == os.cpu_count()


@linux_only
def test_a_big_little_board_names_both_cores_and_counts_a_shared_cache_once(tmp_path):
    files = {"proc/cpuinfo": arm_cpuinfo(("0x41", "0xd05"), ("0x41", "0xd05"), ("0x41", "0xd0b"))}
    for cpu, l1 in enumerate(("32K", "32K", "64K")):
        for index, values in enumerate([(1, "Data", l1, cpu), (3, "Unified", "3072K", "0-2"), (2, "Unified", "", cpu)]):
            for name, value in zip(("level", "type", "size", "shared_cpu_list"), values, strict=True):
                files[f"sys/devices/system/cpu/cpu{cpu}/cache/index{index}/{name}"] = value
    host = describe_host(write_tree(tmp_path, files))
    assert host.core_families == ("Cortex-A55", "Cortex-A76")
    assert host.model == "Cortex-A55 + Cortex-A76"
    assert host.caches[-1] == Cache(level=3, kind="unified", size_bytes=3 << 20, instances=1)
    assert "L1d 2 x 32 KiB, L1d 64 KiB, L3 3 MiB" in "\n".join(host_lines(host))


def test_an_unknown_arm_core_keeps_its_numbers():
    cpuinfo = arm_cpuinfo(("0x41", "0xfff"), ("0x99", "0x001"))
    assert arm_families(cpuinfo) == ("Arm part 0xfff", "implementer 0x99 part 0x001")
    assert arm_families("model name\t: AMD EPYC") == ()
    assert apple_family("Apple M3 Max") == ("Apple M3",)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "200000 100000"}, 0.5),
        ("2:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None),
        ("3:cpuset:/", {}, None),
    ],
)
def test_the_quota_is_the_tightest_limit_above_the_process(tmp_path, membership, files, quota):
    write_tree(tmp_path / "sys/fs/cgroup", files)
    assert cpu_quota(write_tree(tmp_path, {"proc/self/cgroup": membership})) == quota


def test_thread_counts_reach_four_times_the_cpus():
    assert thread_counts(1) == [1, 2, 3, 4]
    assert thread_counts(3) == [1, 2, 3, 6, 9, 12]
    assert thread_counts(96)[15:] == [16, 32, 64, 96, 192, 288, 384]


def test_bandwidth_covers_both_levels_at_every_thread_count():
    host = describe_host()
    rows = measure_bandwidth(host, round_s=0.001)
    counts = thread_counts(host.usable_cpus)
    assert [(row.level, row.threads) for row in rows] == [(level, n) for level in ("l1", "memory") for n in counts]
    assert all(0 < row.bytes_per_s == pytest.approx(row.bytes_per_s_per_thread * row.threads) for row in rows)
