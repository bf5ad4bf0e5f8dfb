#pragma once

// The part of NCCL's binary interface that Platoon uses, which has not changed since NCCL 2.14.
// Declaring it here lets Platoon build without NCCL's header, and load whichever NCCL the worker's
// process has.

#include <climits>
#include <cstddef>
#include <string>

#include <platoon/buffer.hpp>

namespace platoon::collectives::nccl {

enum class Result : int { success = 0, in_progress = 7 };
enum class Type : int {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16
};
enum class Operator : int { sum, product, max, min, average };

using Handle = struct Opaque*;

struct UniqueId {
  char bytes[128];
};

// ncclConfig_t as of NCCL 2.14. A later NCCL uses its defaults for the fields that this lacks.
struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  int blocking = 1;
  int padding = INT_MIN;
};

// Pointers to NCCL's functions, named without their "nccl" prefix.
struct NcclLibrary {
  const char* (*GetErrorString)(Result);
  const char* (*GetLastError)(Handle);
  Result (*GetUniqueId)(UniqueId*);
  Result (*CommInitRankConfig)(Handle*, int size, UniqueId, int rank, Config*);
  Result (*CommGetAsyncError)(Handle, Result*);
  Result (*CommAbort)(Handle);
  Result (*GroupStart)();
  Result (*GroupEnd)();
  Result (*AllReduce)(const void*, void*, std::size_t, Type, Operator, Handle, CudaStream);
  Result (*ReduceScatter)(const void*, void*, std::size_t, Type, Operator, Handle, CudaStream);
  Result (*Reduce)(const void*, void*, std::size_t, Type, Operator, int root, Handle, CudaStream);
  Result (*AllGather)(const void*, void*, std::size_t, Type, Handle, CudaStream);
  Result (*Broadcast)(const void*, void*, std::size_t, Type, int root, Handle, CudaStream);
  Result (*Send)(const void*, std::size_t, Type, int peer, Handle, CudaStream);
  Result (*Recv)(void*, std::size_t, Type, int peer, Handle, CudaStream);

  int version;  // 22809 is 2.28.9
  std::string path;
};

// Loads NCCL at the first call, and throws std::runtime_error if it cannot. It is never unloaded.
const NcclLibrary& library();

// Returns a text such as "2.28.9".
std::string version_text(int version);

}  // namespace platoon::collectives::nccl
