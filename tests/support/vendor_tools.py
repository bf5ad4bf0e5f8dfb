"""Stand-ins for nvidia-smi and xpu-smi, in those tools' formats and with their exit codes.

Run as `vendor_tools.py FOLDER TOOL ARGUMENT...`. FOLDER/HOSTNAME.json, which `support.gpus` writes,
has the host's GPUs. Like the real tools, they refuse a query that they do not know.
"""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# Each with a driver that knows it in --query-gpu, and its value on a sound GPU.
HEALTH_FIELDS = {
    "retired_pages.pending": (450, None),
    "remapped_rows.pending": (535, "No"),
    "remapped_rows.failure": (535, "No"),
    "gpu_recovery_action": (570, "None"),
}


def fail(code: int, message: str) -> None:
    print(message)
    sys.exit(code)


def print_csv(query: str, rows: list[Record], known: str) -> None:
    fields = query.split(",")
    for field in fields:
        if field not in known.split():
            fail(2, f'Field "{field}" is not a valid field to query.')
    for row in rows:
        print(", ".join("[N/A]" if row[name] is None else str(row[name]) for name in fields))


def gpu_row(index: int, gpu: Record) -> Record:
    is_split = gpu["instances"] is not None
    needs_reset = gpu["trouble"] == "reset"
    health = {name: gpu["health"].get(name, sound) for name, (_, sound) in HEALTH_FIELDS.items()}
    return (gpu | health) | {
        "index": index,
        "ecc.errors.uncorrected.volatile.total": gpu["uncorrected_errors"],
        "pstate": "[GPU requires reset]" if needs_reset else "P0",
        "temperature.gpu": "[GPU requires reset]" if needs_reset else 35,
        "pci.bus_id": None if gpu["bus"] == "none" else "0000" + gpu["bus"].upper(),
        "memory.total": "[Insufficient Permissions]" if is_split else gpu["memory"],
        "memory.used": gpu["unseen_memory"]
        + gpu["graphics_memory"]
        + sum(user["memory"] or 0 for user in gpu["users"]),
        "utilization.gpu": None if is_split else gpu["busy"],
        "mig.mode.current": "Enabled"
        if is_split
        else "Disabled"
        if "A100" in gpu["name"]
        else None,
    }


def tag(name: str, *content: object) -> str:
    return f"<{name}>{''.join(map(str, content))}</{name}>\n"


def gpu_report(gpu: Record) -> str:
    def ids(number: int) -> str:
        return tag("gpu_instance_id", 7 + number) + tag("compute_instance_id", 0)

    devices = [
        tag(
            "mig_device",
            tag("index", number),
            ids(number),
            tag("fb_memory_usage", tag("total", memory, " MiB"), tag("used", "12 MiB")),
            tag("bar1_memory_usage", tag("total", "32767 MiB")),
        )
        for number, (_, _, memory) in enumerate(gpu["instances"] or [])
    ]
    processes = [
        tag(
            "process_info",
            ids(user["instance"]),
            tag("pid", user["pid"]),
            tag("type", "C"),
            tag("process_name", user["command"]),
            tag("used_memory", user["memory"], " MiB"),
        )
        for user in gpu["users"]
    ]
    if memory := gpu["graphics_memory"]:
        facts = tag("pid", 1860), tag("type", "G"), tag("used_memory", memory, " MiB")
        processes.append(tag("process_info", *facts))
    parts = (
        tag("product_name", gpu["name"]),
        tag("display_active", "Enabled" if gpu["has_display"] else "Disabled"),
        tag("mig_devices", *(devices or ["None"])),
        tag("uuid", gpu["uuid"]),
        tag("gpu_part_number", "20B2-895-A1"),
        tag("processes", *processes),
    )
    return f'<gpu id="0000{gpu["bus"].upper()}">\n{"".join(parts)}</gpu>\n'


def reachable(gpus: list[Record], bus: str | None) -> list[tuple[int, Record]]:
    """The GPUs with their numbers, or the one at `bus`. Complains of those that are off the bus."""
    found = []
    for index, gpu in enumerate(gpus):
        complaint = "Unable to determine the device handle for GPU{}: Unknown Error"
        if bus not in (None, gpu["bus"]):
            continue
        if gpu["trouble"] == "off the bus, old driver":
            fail(255, complaint.format(gpu["bus"].upper()))
        elif gpu["trouble"] == "off the bus":
            print(complaint.format(f"{index}: {gpu['bus'].upper()}"))
        else:
            found.append((index, gpu))
    return found


def nvidia_smi(gpus: list[Record], arguments: list[str]) -> None:
    if not gpus:
        fail(6, "No devices were found")
    bus = arguments.pop().removeprefix("--id=") if arguments[-1].startswith("--id=") else None
    numbered = reachable(gpus, bus)
    option, _, query = arguments[0].partition("=")
    is_csv = arguments[1:] == ["--format=csv,noheader,nounits"]
    if option == "--query-gpu" and is_csv:
        known = (
            "index uuid name pci.bus_id memory.total memory.used utilization.gpu mig.mode.current"
            " compute_mode pstate temperature.gpu ecc.errors.uncorrected.volatile.total"
        )
        for name, (since, _) in HEALTH_FIELDS.items():
            known += f" {name}" if gpus[0]["driver_version"] >= since else ""
        print_csv(query, [gpu_row(index, gpu) for index, gpu in numbered], known)
    elif option == "--query-remapped-rows" and is_csv:
        flags = ["remapped_rows.pending", "remapped_rows.failure"]
        rows = [
            {"gpu_bus_id": "0000" + gpu["bus"].upper()}
            | {flag: int(gpu["health"].get(flag) == "Yes") for flag in flags}
            for _, gpu in numbered
        ]
        print_csv(query, rows, " ".join(["gpu_bus_id", *flags]))
    elif option == "--query-compute-apps" and is_csv:
        rows = [
            user
            | {"gpu_uuid": gpu["uuid"], "process_name": user["command"]}
            | {"used_memory": user["memory"]}
            for _, gpu in numbered
            for user in gpu["users"]
        ]
        print_csv(query, rows, "gpu_uuid pid process_name used_memory")
    elif arguments == ["-L"]:
        for index, gpu in numbered:
            print(f"GPU {index}: {gpu['name']} (UUID: {gpu['uuid']})")
            for number, (profile, uuid, _) in enumerate(gpu["instances"] or []):
                print(f"  MIG {profile:11} Device {number:2}: (UUID: {uuid})")
    elif arguments == ["-q", "-x"]:
        print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">')
        print(tag("nvidia_smi_log", tag("attached_gpus", len(gpus)), *map(gpu_report, gpus)))
    else:
        fail(2, "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.")


def xpu_smi(gpus: list[Record], arguments: list[str]) -> None:
    # Its ids need not follow the bus.
    devices = list(enumerate(reversed(gpus)))
    if arguments[:2] == ["discovery", "--dump"]:
        titles = {"1": "Device ID", "2": "Device Name", "4": "UUID"}
        titles |= {"11": "PCI BDF Address", "16": "Memory Physical Size"}
        wanted = arguments[2].split(",")
        print(",".join(titles[key] for key in wanted))
        for number, gpu in devices:
            uuid = f"00000000-0000-00{gpu['bus'][5:7]}-0000-002f{gpu['device']:04x}8086"
            row = {"2": gpu["name"], "4": uuid, "11": gpu["bus"], "16": f"{gpu['memory']}.00 MiB"}
            print(",".join(str(number) if key == "1" else f'"{row[key]}"' for key in wanted))
    elif arguments == ["ps"]:
        line = "{:<10}{:<20}{:<15}{:<15}{:<15}".format
        print(line("PID", "Command", "DeviceID", "SHR", "MEM"))
        for number, gpu in devices:
            print(line(os.getpid(), "xpu-smi", number, 0, 1966))
            for user in gpu["users"]:
                print(
                    line(user["pid"], Path(user["command"]).name, number, 0, user["memory"] << 10)
                )
    else:
        fail(2, "The following argument was not expected: " + arguments[0])


def main(folder: str, tool: str, *arguments: str) -> None:
    host = json.loads(Path(folder, os.uname().nodename + ".json").read_text())
    # Other users' tools may not write there.
    with (
        contextlib.suppress(OSError),
        Path(folder, os.uname().nodename + ".calls").open("a") as log,
    ):
        print(tool, *arguments, file=log)
    for word, (code, message) in host["failures"].items():
        if word in " ".join([tool, *arguments]):
            if code is None:
                signal.pause()
            fail(code, message)
    vendor, run = {"nvidia-smi": (0x10DE, nvidia_smi), "xpu-smi": (0x8086, xpu_smi)}[tool]
    run([gpu for gpu in host["gpus"] if gpu["vendor"] == vendor and gpu["works"]], list(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
