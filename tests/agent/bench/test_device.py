from quickthorn.bench.device import cpu_name, heat_events, throttling


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_a_raspberry_pi(tmp_path):
    files = {
        "proc/cpuinfo": "processor\t: 0\nmodel name\t: ARMv7 Processor rev 3 (v7l)\nCPU part\t: 0xd08\n",
        "sys/firmware/devicetree/base/model": "Raspberry Pi 4 Model B Rev 1.4\0",
        "sys/devices/platform/soc/soc:firmware/get_throttled": "50004\n",
    }
    write(tmp_path, files)
    assert cpu_name(tmp_path) == "Cortex-A72 (Raspberry Pi 4 Model B Rev 1.4)"
    assert throttling(heat_events(tmp_path), tmp_path) == ["under-voltage since boot", "throttled"]


def test_an_x86_cpu_that_gets_hot_during_the_run(tmp_path):
    count, policy = "sys/devices/system/cpu/cpu0/thermal_throttle/core_throttle_count", "sys/devices/system/cpu/cpufreq"
    write(tmp_path, {count: "7\n"})
    before = heat_events(tmp_path)
    assert throttling(before, tmp_path) == []
    limits = {f"{policy}/policy0/scaling_max_freq": "800000", f"{policy}/policy0/cpuinfo_max_freq": "2000000"}
    write(tmp_path, {count: "9\n"} | limits)
    assert throttling(before, tmp_path) == ["heat", "limited to 800 MHz"]


def test_a_device_that_cannot_tell_is_not_called_unthrottled(tmp_path):
    assert throttling(heat_events(tmp_path), tmp_path) is None
