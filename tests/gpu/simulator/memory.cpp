#include "gpu/simulator/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <string>

#include "gpu/simulator/settings.hpp"
#include "gpu/simulator/streams.hpp"

namespace simulator {
namespace {

constexpr std::size_t kExportUnit = 2 << 20;
constexpr int kPoison = 0xcd;

// Lies at the start of each allocation's memfd, before its bytes.
struct alignas(4096) Header {
  std::atomic<int> importers;
  History history;
};

struct Handle {
  pid_t exporter;
  int file;
  std::size_t bytes;
  std::size_t host;
};

struct Allocation {
  std::size_t bytes;
  int ordinal;
  int file;
  Header* header;
  // For an import, the path in /proc of the exporter's descriptor, which vanishes when the exporter
  // ends.
  std::string origin;
  int times_opened = 1;
};

struct Registration {
  std::size_t bytes;
  std::byte* host;
  std::uint64_t name;
};

auto& allocations = *new std::map<CUdeviceptr, Allocation>;
auto& registrations = *new std::map<CUdeviceptr, Registration>;

// Reserves addresses that are never reused, so that a stale pointer stays invalid.
CUdeviceptr reserve(std::size_t bytes) {
  return reinterpret_cast<CUdeviceptr>(
      ::mmap(nullptr, bytes + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

template <class Map>
auto containing(Map& map, CUdeviceptr address) {
  auto found = map.upper_bound(address);
  if (found == map.begin()) return map.end();
  --found;
  return address - found->first < found->second.bytes ? found : map.end();
}

CUdeviceptr map(int file, std::size_t bytes, int ordinal, const std::string& origin) {
  void* memory =
      ::mmap(nullptr, sizeof(Header) + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(memory != MAP_FAILED, "cannot map simulated memory");
  const CUdeviceptr base = reserve(bytes);
  allocations[base] = {bytes, ordinal, file, static_cast<Header*>(memory), origin};
  return base;
}

void unmap(CUdeviceptr base) {
  const Allocation allocation = allocations.extract(base).mapped();
  ::munmap(allocation.header, sizeof(Header) + allocation.bytes);
  ::close(allocation.file);
}

Allocation& starting_at(CUdeviceptr base, bool imported) {
  const auto found = allocations.find(base);
  require(found != allocations.end() && found->second.origin.empty() != imported,
          imported ? "not the base of an import" : "not the base of this process's allocation");
  return found->second;
}

int make_file(std::size_t bytes) {
  const int file = ::memfd_create("simulated-gpu", MFD_CLOEXEC);
  if (::ftruncate(file, static_cast<off_t>(sizeof(Header) + bytes)) == 0) return file;
  throw CudaFailure{CUDA_ERROR_OUT_OF_MEMORY};
}

// Returns a number that identifies the file mapped at `memory`, in every process.
std::uint64_t name_of_mapping(const void* memory) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (std::stoull(line, nullptr, 16) != reinterpret_cast<std::uint64_t>(memory)) continue;
    const std::size_t inode = line.find(' ', line.find(':'));
    return std::stoull(line.substr(inode)) << 20;
  }
  return reinterpret_cast<std::uint64_t>(memory);
}

auto registration_of(const void* memory) {
  return std::find_if(registrations.begin(), registrations.end(), [&](const auto& entry) {
    return memory >= entry.second.host && memory < entry.second.host + entry.second.bytes;
  });
}

}  // namespace

CUdeviceptr allocate(std::size_t bytes, int ordinal) {
  if (bytes == 0) throw CudaFailure{CUDA_ERROR_INVALID_VALUE};
  const CUdeviceptr base = map(make_file(bytes), bytes, ordinal, "");
  std::memset(static_cast<void*>(allocations[base].header + 1), kPoison, bytes);
  return base;
}

CUdeviceptr allocate_managed(std::size_t bytes, int ordinal) {
  auto entry = allocations.extract(allocate(bytes, ordinal));
  entry.key() = reinterpret_cast<CUdeviceptr>(entry.mapped().header + 1);
  return allocations.insert(std::move(entry)).position->first;
}

bool is_managed(CUdeviceptr address) {
  const auto found = containing(allocations, address);
  return found != allocations.end() &&
         found->first == reinterpret_cast<CUdeviceptr>(found->second.header + 1);
}

void release(CUdeviceptr base) {
  require(starting_at(base, false).header->importers == 0, "freed memory that is still imported");
  unmap(base);
}

std::optional<int> ordinal_at(CUdeviceptr address) {
  const auto found = containing(allocations, address);
  return found == allocations.end() ? std::nullopt : std::optional(found->second.ordinal);
}

std::byte* access(const StreamClock& stream_clock, CUdeviceptr address, std::size_t bytes,
                  bool writes) {
  static const bool needs_exporter = has_quirk("fatal-exporter");
  if (bytes == 0) return nullptr;
  const auto found = containing(allocations, address);
  require(found != allocations.end(), "an address that is not GPU memory, or is no longer");
  const Allocation& allocation = found->second;
  const std::size_t offset = address - found->first;
  require(bytes <= allocation.bytes - offset, "an access past the end of an allocation");
  if (needs_exporter && !allocation.origin.empty() &&
      ::access(allocation.origin.c_str(), F_OK) != 0) {
    throw CudaFailure{CUDA_ERROR_ILLEGAL_ADDRESS};
  }
  allocation.header->history.add(stream_clock, offset, offset + bytes, writes);
  return reinterpret_cast<std::byte*>(allocation.header + 1) + offset;
}

CUipcMemHandle export_memory(CUdeviceptr base) {
  const Allocation& allocation = starting_at(base, false);
  require(allocation.bytes % kExportUnit == 0, "exported memory that may share its block");
  const Handle fields{::getpid(), allocation.file, allocation.bytes,
                      std::hash<std::string>()(host_name())};
  CUipcMemHandle handle{};
  std::memcpy(handle.reserved, &fields, sizeof fields);
  return handle;
}

CUdeviceptr import_memory(const CUipcMemHandle& handle, int ordinal) {
  Handle fields{};
  std::memcpy(&fields, handle.reserved, sizeof fields);
  if (has_quirk("no-ipc")) throw CudaFailure{CUDA_ERROR_PEER_ACCESS_UNSUPPORTED};
  if (fields.exporter == ::getpid()) throw CudaFailure{CUDA_ERROR_INVALID_CONTEXT};
  if (fields.host != std::hash<std::string>()(host_name()))
    throw CudaFailure{CUDA_ERROR_INVALID_HANDLE};
  const std::string origin =
      "/proc/" + std::to_string(fields.exporter) + "/fd/" + std::to_string(fields.file);
  for (auto& [base, allocation] : allocations) {
    if (allocation.origin != origin) continue;
    ++allocation.times_opened;
    return base;
  }
  const int file =
      has_quirk("blind-ipc") ? make_file(fields.bytes) : ::open(origin.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) throw CudaFailure{CUDA_ERROR_INVALID_HANDLE};
  const CUdeviceptr base = map(file, fields.bytes, ordinal, origin);
  ++allocations[base].header->importers;
  return base;
}

void close_import(CUdeviceptr base) {
  Allocation& allocation = starting_at(base, true);
  if (--allocation.times_opened > 0) return;
  --allocation.header->importers;
  unmap(base);
}

void register_host(void* memory, std::size_t bytes) {
  if (is_registered(memory)) throw CudaFailure{CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED};
  registrations[reserve(bytes)] = {bytes, static_cast<std::byte*>(memory), name_of_mapping(memory)};
}

void unregister_host(void* memory) {
  require(is_registered(memory), "unregistered host memory that was not registered");
  registrations.erase(registration_of(memory));
}

bool is_registered(const void* memory) { return registration_of(memory) != registrations.end(); }

CUdeviceptr device_address_of(void* registered) {
  const auto found = registration_of(registered);
  if (found == registrations.end()) throw CudaFailure{CUDA_ERROR_INVALID_VALUE};
  return found->first + (static_cast<std::byte*>(registered) - found->second.host);
}

bool is_device_address(CUdeviceptr address) {
  return containing(registrations, address) != registrations.end();
}

Word word_at(CUdeviceptr registered) {
  const auto found = containing(registrations, registered);
  require(found != registrations.end() && registered % 4 == 0,
          "not the device address of a word in registered host memory");
  const std::size_t offset = registered - found->first;
  return {*reinterpret_cast<std::atomic<std::uint32_t>*>(found->second.host + offset),
          found->second.name + offset};
}

}  // namespace simulator
