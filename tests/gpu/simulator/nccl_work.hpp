#pragma once

// Simulates what NCCL's kernels do. Ranks pass their data in files. As in NCCL, a call hangs until
// it is aborted if the peers make a different call or none.

#include <nccl.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpu/simulator/streams.hpp"

namespace simulator {

struct NcclCall {
  enum Kind { all_reduce, reduce_scatter, reduce, all_gather, broadcast, send, receive } kind;
  const void* in;
  void* out;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int root = 0;  // or the peer
};

// One rank's end of a communicator.
struct NcclMember {
  // Returns the file name of the next message between two ranks on a channel.
  std::string next_path(const char* channel, int from, int to);

  std::string id;
  int rank;
  int size;
  bool aborted = false;
  int unfinished = 0;
  std::map<std::string, int> messages;
};

// Returns the stream work for the calls of one NCCL group, which progress together.
Work nccl_work(const std::shared_ptr<NcclMember>& member, const std::vector<NcclCall>& calls);

// `post` writes a file atomically, and `peek` reads it if it exists.
void post(const std::string& path, const std::string& content);
std::optional<std::string> peek(const std::string& path);

}  // namespace simulator
