#pragma once

// The Python program that `platoon doctor --deep` runs on each device. It prints one JSON object.

namespace platoon::launcher::doctor {

inline constexpr const char* kDeviceTest = R"(
import json, os, platform, sys, time

def on_gpu(kind):
    try:
        import torch
    except ImportError as error:
        sys.exit(f"error: the computation on a GPU needs PyTorch: {error}")
    place = torch.device(kind, int(os.environ["PLATOON_DEVICE_INDEX"]))
    # Sums of small whole numbers are exact in any order, and with TF32 too.
    left, right = (torch.randint(-4, 5, (2048, 2048)).float() for _ in range(2))
    expected = left @ right
    left, right, expected = (matrix.to(place) for matrix in (left, right, expected))
    model = getattr(torch, kind).get_device_name(place)
    return model, 1.0, lambda: torch.equal(left @ right, expected)

def on_cpu():
    with open("/proc/cpuinfo") as facts:
        names = [line.partition(":")[2].strip() for line in facts if line.startswith("model name")]
    model = f"{(names or [platform.machine()])[0]}, Python {platform.python_version()}"
    prime = 2**521 - 1
    return model, 0.2, lambda: pow(3, prime - 1, prime) == 1

device = os.environ["PLATOON_DEVICE"]
if device.startswith(("cpu", "opencl")):
    model, seconds, compute = on_cpu()
else:
    model, seconds, compute = on_gpu("xpu" if device.startswith("xpu") else "cuda")
correct, times = compute(), []
end = time.perf_counter() + seconds
while time.perf_counter() < end or len(times) < 4:
    start = time.perf_counter()
    correct &= compute()
    times.append(time.perf_counter() - start)
typical = sorted(times)[len(times) // 4]
print(json.dumps({"device": device, "model": model, "correct": correct, "seconds": typical}))
)";

}  // namespace platoon::launcher::doctor
