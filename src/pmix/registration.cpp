#include "pmix/registration.hpp"

#include <pmix.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>

#include "base/text.hpp"

namespace platoon::pmix {
namespace {

using link::MpiLayout;

void check(pmix_status_t status, const char* call) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return;
  throw std::runtime_error(std::string(call) + " failed: " + PMIx_Error_string(status));
}

// A list of attributes. libpmix copies each value.
class Attributes {
 public:
  Attributes() = default;
  Attributes(const Attributes&) = delete;
  ~Attributes() {
    PMIx_Data_array_destruct(&array_);
    PMIx_Info_list_release(list_);
  }

  void add(const char* key, const void* value, pmix_data_type_t type) {
    check(PMIx_Info_list_add(list_, key, value, type), key);
  }
  void text(const char* key, const std::string& value) { add(key, value.c_str(), PMIX_STRING); }
  void u16(const char* key, std::uint16_t value) { add(key, &value, PMIX_UINT16); }
  void u32(const char* key, std::uint32_t value) { add(key, &value, PMIX_UINT32); }
  void rank(const char* key, pmix_rank_t value) { add(key, &value, PMIX_PROC_RANK); }
  void flag(const char* key, bool value) { add(key, &value, PMIX_BOOL); }
  void map(const char* key, pmix_status_t (*generate)(const char*, char**),
           const std::string& plain) {
    char* packed = nullptr;
    check(generate(plain.c_str(), &packed), key);
    const std::unique_ptr<char, void (*)(void*)> owner(packed, std::free);
    add(key, packed, PMIX_REGEX);
  }

  // Call this once, after the last attribute is added.
  const pmix_data_array_t& finish() {
    check(PMIx_Info_list_convert(list_, &array_), "PMIx_Info_list_convert");
    return array_;
  }

 private:
  void* list_ = PMIx_Info_list_start();
  pmix_data_array_t array_{};
};

pmix_info_t* items_of(const pmix_data_array_t& array) {
  return static_cast<pmix_info_t*>(array.array);
}

int first_rank_of(const MpiLayout& layout, std::size_t host) {
  int rank = 0;
  for (std::size_t before = 0; before < host; ++before) rank += layout.hosts[before].workers;
  return rank;
}

void initialize(const link::pmix_protocol::PmixJob& job, pmix_server_module_t& callbacks) {
  Attributes server;
  server.text(PMIX_SERVER_TMPDIR, job.folder);
  server.text(PMIX_SYSTEM_TMPDIR, job.folder);
  server.text(PMIX_SERVER_NSPACE, "platoon-agents");
  server.rank(PMIX_SERVER_RANK, job.layout.here);
  server.text(PMIX_HOSTNAME, job.layout.hosts.at(job.layout.here).name);
  server.u32(PMIX_NODEID, job.layout.here);
  const pmix_data_array_t& array = server.finish();
  check(PMIx_server_init(&callbacks, items_of(array), array.size), "PMIx_server_init");
}

// Returns each host's ranks, as "0,1,2".
std::vector<std::string> describe_ranks(const MpiLayout& layout, Attributes& world) {
  std::vector<std::string> ranks_by_host;
  int rank = 0;
  for (const MpiLayout::Host& host : layout.hosts) {
    std::vector<std::string> ranks;
    for (int local_rank = 0; local_rank < host.workers; ++local_rank, ++rank) {
      Attributes process;
      process.rank(PMIX_RANK, rank);
      process.rank(PMIX_GLOBAL_RANK, rank);
      process.rank(PMIX_APP_RANK, rank);
      process.u32(PMIX_APPNUM, 0);
      process.u16(PMIX_LOCAL_RANK, local_rank);
      process.u16(PMIX_NODE_RANK, local_rank);
      process.u32(PMIX_NODEID, ranks_by_host.size());
      process.text(PMIX_HOSTNAME, host.name);
      world.add(PMIX_PROC_INFO_ARRAY, &process.finish(), PMIX_DATA_ARRAY);
      ranks.push_back(std::to_string(rank));
    }
    ranks_by_host.push_back(join(ranks, ","));
  }
  return ranks_by_host;
}

void register_world(const link::pmix_protocol::PmixJob& job) {
  const MpiLayout& layout = job.layout;
  const int size = first_rank_of(layout, layout.hosts.size());
  const int local_size = layout.hosts[layout.here].workers;
  Attributes world;
  world.text(PMIX_JOBID, layout.world);
  for (const char* key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS, PMIX_APP_SIZE}) {
    world.u32(key, size);
  }
  world.u32(PMIX_JOB_NUM_APPS, 1);
  world.u32(PMIX_NUM_NODES, layout.hosts.size());
  world.text(PMIX_TMPDIR, job.folder);
  world.text(PMIX_NSDIR, job.folder);
  world.flag(PMIX_TDIR_RMCLEAN, true);

  const std::vector<std::string> ranks_by_host = describe_ranks(layout, world);
  std::vector<std::string> names;
  names.reserve(layout.hosts.size());
  for (const MpiLayout::Host& host : layout.hosts) names.push_back(host.name);
  world.map(PMIX_NODE_MAP, PMIx_generate_regex, join(names, ","));
  world.map(PMIX_PROC_MAP, PMIx_generate_ppn, join(ranks_by_host, ";"));
  world.text(PMIX_LOCAL_PEERS, ranks_by_host[layout.here]);
  world.u32(PMIX_LOCAL_SIZE, local_size);
  world.u32(PMIX_NODE_SIZE, local_size);
  world.rank(PMIX_LOCALLDR, first_rank_of(layout, layout.here));

  pmix_nspace_t name{};
  layout.world.copy(name, PMIX_MAX_NSLEN);
  const pmix_data_array_t& array = world.finish();
  check(
      PMIx_server_register_nspace(name, local_size, items_of(array), array.size, nullptr, nullptr),
      "PMIx_server_register_nspace");
}

Environment register_rank(const std::string& world, int rank) {
  pmix_proc_t process{.rank = static_cast<pmix_rank_t>(rank)};
  world.copy(process.nspace, PMIX_MAX_NSLEN);
  check(PMIx_server_register_client(&process, ::geteuid(), ::getegid(), nullptr, nullptr, nullptr),
        "PMIx_server_register_client");
  char** entries = nullptr;
  check(PMIx_server_setup_fork(&process, &entries), "PMIx_server_setup_fork");
  Environment variables;
  for (char** entry = entries; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    variables[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
    std::free(*entry);
  }
  std::free(static_cast<void*>(entries));
  return variables;
}

}  // namespace

std::vector<Environment> start_server(const link::pmix_protocol::PmixJob& job,
                                      pmix_server_module_t& callbacks) {
  initialize(job, callbacks);
  register_world(job);
  std::vector<Environment> variables(job.layout.hosts[job.layout.here].workers);
  int rank = first_rank_of(job.layout, job.layout.here);
  for (Environment& own : variables) own = register_rank(job.layout.world, rank++);
  return variables;
}

}  // namespace platoon::pmix
