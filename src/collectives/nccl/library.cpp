#include "collectives/nccl/library.hpp"

#include <dlfcn.h>

#include <stdexcept>

#include <fmt/core.h>

namespace platoon::collectives::nccl {
namespace {

// Opening NCCL by its soname finds the copy that the process already has, such as PyTorch's. A
// second copy would call into the first, with structs of another layout.
NcclLibrary load() {
  void* handle = ::dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw std::runtime_error(fmt::format(
        "cannot load NCCL ({}); install it, or add its folder to LD_LIBRARY_PATH", ::dlerror()));
  }
  const auto find = [&]<class Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(::dlsym(handle, name));
    if (function == nullptr) {
      throw std::runtime_error(fmt::format("has an NCCL without {}; install 2.14 or later", name));
    }
  };
  NcclLibrary nccl{};
  find("ncclGetErrorString", nccl.GetErrorString);
  find("ncclGetLastError", nccl.GetLastError);
  find("ncclGetUniqueId", nccl.GetUniqueId);
  find("ncclCommInitRankConfig", nccl.CommInitRankConfig);
  find("ncclCommGetAsyncError", nccl.CommGetAsyncError);
  find("ncclCommAbort", nccl.CommAbort);
  find("ncclGroupStart", nccl.GroupStart);
  find("ncclGroupEnd", nccl.GroupEnd);
  find("ncclAllReduce", nccl.AllReduce);
  find("ncclReduceScatter", nccl.ReduceScatter);
  find("ncclReduce", nccl.Reduce);
  find("ncclAllGather", nccl.AllGather);
  find("ncclBroadcast", nccl.Broadcast);
  find("ncclSend", nccl.Send);
  find("ncclRecv", nccl.Recv);

  Result (*get_version)(int*) = nullptr;
  find("ncclGetVersion", get_version);
  get_version(&nccl.version);
  Dl_info origin{};
  ::dladdr(reinterpret_cast<void*>(get_version), &origin);
  nccl.path = origin.dli_fname;
  return nccl;
}

}  // namespace

const NcclLibrary& library() {
  static const NcclLibrary nccl = load();
  return nccl;
}

std::string version_text(int version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace platoon::collectives::nccl
