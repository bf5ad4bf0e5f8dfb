// The simulated libcuda.so.1. It implements the functions that Platoon looks up, and enforces the
// rules that cuda.h gives for them.

#include "gpu/simulator/driver.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <set>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "collectives/cuda/driver.hpp"
#include "gpu/simulator/kernels.hpp"
#include "gpu/simulator/memory.hpp"
#include "gpu/simulator/settings.hpp"

struct CUctx_st {
  int ordinal;
  std::string gpu;
  // Stands for the GPU's PCI address.
  std::string card;
};

struct CUmod_st {};

struct CUevent_st {
  struct Moment {
    bool reached = false;
    simulator::Clock clock;
  };
  // The moment of the event's latest record. An event that was never recorded counts as reached.
  std::shared_ptr<Moment> moment = std::make_shared<Moment>(Moment{.reached = true});
};

namespace simulator {
namespace {

pid_t initialised_by = 0;
auto& contexts = *new std::deque<CUctx_st>;
auto& pinned_sizes = *new std::map<void*, std::size_t>;
auto& held_writes = *new std::vector<std::function<void()>>;
// These are plain data, so that they still work while the thread or the process ends.
thread_local CUcontext context_stack[16];
thread_local int context_depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUctx_st& current() {
  require(context_depth > 0, "a call with no current context");
  return *context_stack[context_depth - 1];
}

void refuse_if(bool refused, CUresult result) {
  if (refused) throw CudaFailure{result};
}

std::byte* host_pointer(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// --- Devices and contexts

void Init(unsigned) {
  if (!contexts.empty()) return;
  std::istringstream mask(variable("CUDA_VISIBLE_DEVICES", "0"));
  for (std::string entry; std::getline(mask, entry, ',');) {
    const std::string gpu = host_name() + "/" + entry;
    contexts.push_back(
        {static_cast<int>(contexts.size()), gpu, has_quirk("mig") ? host_name() : gpu});
  }
  refuse_if(contexts.empty(), CUDA_ERROR_NO_DEVICE);
  initialised_by = ::getpid();
}

void DriverGetVersion(int* version) { *version = has_quirk("old-driver") ? 12000 : CUDA_VERSION; }

void GetErrorName(CUresult result, const char** name) {
  static auto& names = *new std::set<std::string>;
  *name = names.insert("CUDA_ERROR_" + std::to_string(result)).first->c_str();
}

void GetErrorString(CUresult, const char** text) { *text = "a simulated error"; }

void DeviceGet(CUdevice* device, int ordinal) {
  refuse_if(ordinal < 0 || ordinal >= std::ssize(contexts), CUDA_ERROR_INVALID_DEVICE);
  *device = ordinal;
}

void DeviceGetName(char* name, int room, CUdevice) { std::strncpy(name, "Simulated GPU", room); }

void DeviceGetUuid(CUuuid* uuid, CUdevice device) {
  const std::size_t halves[] = {0, std::hash<std::string>()(contexts.at(device).gpu)};
  std::memcpy(uuid->bytes, halves, sizeof halves);
}

void DeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  const std::map<CUdevice_attribute, int> known = {
      // One multiprocessor gives so few blocks that kernels must loop over their data.
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1},
      {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
       static_cast<int>(std::hash<std::string>()(contexts.at(device).card))},
      {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0}};
  require(known.contains(which), "an attribute that is not simulated");
  *value = known.at(which);
}

void DevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts.at(device);
}

void CtxPushCurrent(CUcontext context) {
  require(context_depth < std::ssize(context_stack), "contexts that are pushed and not popped");
  context_stack[context_depth++] = context;
}

void CtxPopCurrent(CUcontext* context) {
  *context = &current();
  --context_depth;
}

void CtxGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
}

// --- Kernels. Loading one waits for all work, as lazy loading may.

void ModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::uint32_t kFatbinMagic = 0xba55ed50;
  refuse_if(*static_cast<const std::uint32_t*>(image) != kFatbinMagic, CUDA_ERROR_INVALID_IMAGE);
  refuse_if(has_quirk("old-driver"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  synchronize_all();
  *module = new CUmod_st;
}

void ModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  synchronize_all();
  *function = find_kernel(name);
  refuse_if(*function == nullptr, CUDA_ERROR_NOT_FOUND);
}

void ModuleUnload(CUmodule module) {
  synchronize_all();
  delete module;
}

void LaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned, CUstream stream,
                  void** arguments, void**) {
  require(grid_y * grid_z * block_y * block_z == 1, "a grid of more than one dimension");
  enqueue(stream, kernel->launch(arguments[0], grid_x, block_x));
}

// --- Memory. Freeing waits for all work, and so does allocating pinned memory.

void MemAlloc(CUdeviceptr* address, std::size_t bytes) {
  *address = allocate(bytes, current().ordinal);
}

void MemAllocManaged(CUdeviceptr* address, std::size_t bytes, unsigned flags) {
  require(flags == CU_MEM_ATTACH_GLOBAL, "managed memory that is attached to the host");
  *address = allocate_managed(bytes, current().ordinal);
}

void MemFree(CUdeviceptr address) {
  synchronize_all();
  release(address);
}

void MemHostAlloc(void** memory, std::size_t bytes, unsigned) {
  synchronize_all();
  *memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pinned_sizes[*memory] = bytes;
  register_host(*memory, bytes);
}

void MemHostRegister(void* memory, std::size_t bytes, unsigned) {
  refuse_if(has_quirk("no-register"), CUDA_ERROR_NOT_SUPPORTED);
  register_host(memory, bytes);
}

void MemHostUnregister(void* memory) {
  synchronize_all();
  unregister_host(memory);
}

void MemFreeHost(void* memory) {
  MemHostUnregister(memory);
  ::munmap(memory, pinned_sizes.extract(memory).mapped());
}

void MemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned) {
  *address = device_address_of(memory);
}

// As in CUDA, pageable memory is read during the call, and a copy into it blocks. Pinned memory is
// accessed only when the stream gets there.
void MemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  const bool from_gpu = ordinal_at(from).has_value();
  const bool to_gpu = ordinal_at(to).has_value();
  require(from_gpu || to_gpu, "a copy with no GPU memory at either end");
  std::vector<std::byte> staged;
  if (!from_gpu && !is_registered(host_pointer(from))) {
    staged.assign(host_pointer(from), host_pointer(from) + bytes);
  }
  enqueue(stream, [=, staged = std::move(staged)](const StreamClock& stream_clock) {
    const std::byte* source =
        from_gpu ? access(stream_clock, from, bytes, false) : host_pointer(from);
    std::memcpy(to_gpu ? access(stream_clock, to, bytes, true) : host_pointer(to),
                staged.empty() ? source : staged.data(), bytes);
    return true;
  });
  if (!to_gpu && !is_registered(host_pointer(to))) synchronize(stream);
}

void PointerGetAttributes(unsigned count, CUpointer_attribute* wanted, void** answers,
                          CUdeviceptr address) {
  const std::optional<int> ordinal = ordinal_at(address);
  const std::map<CUpointer_attribute, int> known = {
      {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, ordinal ? CU_MEMORYTYPE_DEVICE : 0},
      {CU_POINTER_ATTRIBUTE_IS_MANAGED, is_managed(address)},
      {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, ordinal.value_or(CU_DEVICE_INVALID)}};
  for (unsigned i = 0; i < count; ++i) *static_cast<int*>(answers[i]) = known.at(wanted[i]);
}

void IpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr base) { *handle = export_memory(base); }

void IpcOpenMemHandle(CUdeviceptr* base, CUipcMemHandle handle, unsigned flags) {
  refuse_if(flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_INVALID_VALUE);
  *base = import_memory(handle, current().ordinal);
}

void IpcCloseMemHandle(CUdeviceptr base) { close_import(base); }

// --- Streams and events

void StreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  require(flags == CU_STREAM_NON_BLOCKING, "blocking streams are not simulated");
  *stream = make_stream();
}

void StreamDestroy(CUstream stream) { stream_of(stream).destroyed = true; }

void StreamQuery(CUstream stream) {
  refuse_if(!query(stream), CUDA_ERROR_NOT_READY);
  for (const auto& write : std::exchange(held_writes, {})) write();
}

void StreamSynchronize(CUstream stream) { synchronize(stream); }

void StreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  stream_of(stream);
  *status =
      has_quirk("capturing") ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
}

void ThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { std::swap(*mode, capture_mode); }

// The wait is for the record that is the event's latest now, not for a later one.
void StreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  enqueue(stream, [moment = event->moment](StreamClock& stream_clock) {
    stream_clock.clock.merge(moment->clock);
    return moment->reached;
  });
}

Work write_value(CUdeviceptr address, std::uint32_t value) {
  return [=](const StreamClock& stream_clock) {
    const Word word = word_at(address);
    note_written(word.name, value, stream_clock.clock);
    const auto write = [word, value] { word.value = value; };
    if (has_quirk("held-writes")) {
      held_writes.emplace_back(write);
    } else {
      write();
    }
    return true;
  };
}

Work wait_for_value(CUdeviceptr address, std::uint32_t value) {
  using Timer = std::chrono::steady_clock;
  const std::chrono::milliseconds slice(has_quirk("blind-waits")  ? 1'000'000
                                        : has_quirk("slow-waits") ? 300
                                                                  : 0);
  return [=, asleep_until = Timer::time_point()](StreamClock& stream_clock) mutable {
    const Word word = word_at(address);
    if (Timer::now() < asleep_until) return false;
    if (static_cast<std::int32_t>(word.value - value) < 0) {
      asleep_until = Timer::now() + slice;
      return false;
    }
    stream_clock.clock.merge(before_value(word.name, value));
    return true;
  };
}

void StreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* batch, unsigned) {
  refuse_if(has_quirk("no-memops"), CUDA_ERROR_NOT_SUPPORTED);
  refuse_if(count >= 256, CUDA_ERROR_INVALID_VALUE);
  for (const CUstreamBatchMemOpParams& one : std::span(batch, count)) {
    if (one.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32 && one.writeValue.flags == 0) {
      enqueue(stream, write_value(one.writeValue.address, one.writeValue.value));
    } else if (one.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 && one.waitValue.flags == 0) {
      enqueue(stream, wait_for_value(one.waitValue.address, one.waitValue.value));
    } else {
      violation("a stream memory operation that is not simulated");
    }
  }
}

void EventCreate(CUevent* event, unsigned) { *event = new CUevent_st; }

void EventDestroy(CUevent event) { delete event; }

void EventRecord(CUevent event, CUstream stream) {
  event->moment = std::make_shared<CUevent_st::Moment>();
  enqueue(stream, [moment = event->moment](const StreamClock& stream_clock) {
    *moment = {true, stream_clock.clock};
    return true;
  });
}

void EventQuery(CUevent event) {
  require(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED, "a query that would spoil a capture");
  refuse_if(!event->moment->reached, CUDA_ERROR_NOT_READY);
  note_seen_by_cpu(event->moment->clock);
}

// --- What every call goes through

CUresult enter(std::string_view name, int& calls, const std::function<void()>& function) {
  const bool is_free = name == "cuInit" || name.starts_with("cuGetError");
  // In a forked child the lock may be held for ever.
  if (!is_free && initialised_by != ::getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  static std::mutex& driver_lock = *new std::mutex;
  static const bool is_serial = has_quirk("driver-lock");
  const auto alone = is_serial ? std::unique_lock(driver_lock) : std::unique_lock<std::mutex>();
  const std::lock_guard lock(big_lock());
  const bool needs_context = !is_free && !name.starts_with("cuD") && !name.starts_with("cuCtxP");
  static const std::string& failing_call = *new std::string(variable("PLATOON_SIM_FAIL"));
  try {
    refuse_if(failing_call.starts_with(name) &&
                  failing_call == std::string(name) + ":" + std::to_string(++calls),
              CUDA_ERROR_UNKNOWN);
    if (needs_context) {
      current();
      refuse_if(fault() != CUDA_SUCCESS, fault());
    }
    function();
    return needs_context ? fault() : CUDA_SUCCESS;
  } catch (const CudaFailure& failure) {
    return failure.result;
  }
}

template <auto function>
struct Entry;

template <class... Arguments, void (*function)(Arguments...)>
struct Entry<function> {
  static CUresult call(Arguments... arguments) {
    return enter(name, calls, [&] { function(arguments...); });
  }
  static inline std::string_view name;
  static inline int calls = 0;
};

}  // namespace

std::string current_gpu() { return current().gpu; }
std::string current_card() { return current().card; }

}  // namespace simulator

// Converting each function to its PFN type makes the compiler check it against the real signature.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t,
                             CUdriverProcAddressQueryResult*) {
  *function = nullptr;
#define SIMULATOR_OFFER(Name, kVersion)                                \
  if (std::string_view(name) == "cu" #Name && version == (kVersion)) { \
    using Offered = simulator::Entry<simulator::Name>;                 \
    const PFN_cu##Name##_v##kVersion call = Offered::call;             \
    Offered::name = "cu" #Name;                                        \
    *function = reinterpret_cast<void*>(call);                         \
  }
  PLATOON_CUDA_FUNCTIONS(SIMULATOR_OFFER)
  SIMULATOR_OFFER(MemAllocManaged, 6000)  // for the tensors of tests/gpu/stand_ins
  return CUDA_SUCCESS;
}
