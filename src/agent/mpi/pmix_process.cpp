#include "agent/mpi/pmix_process.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/pmix_protocol.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;
namespace pmix = link::pmix_protocol;

constexpr const char* kProgram = "platoon-pmix";
constexpr const char* kLibrary = "libpmix.so.2";

std::string to_frame(const pmix::ToServer& message) { return wire::encode(message); }

// A conda environment has its libpmix beside its programs, where the loader does not look.
Environment environment_for(const SpawnRequest& worker) {
  Environment environment = worker.environment;
  const fs::path libraries = fs::path(worker.path).parent_path().parent_path() / "lib";
  if (::access((libraries / kLibrary).c_str(), R_OK) == 0) {
    std::string& path = environment["LD_LIBRARY_PATH"];
    path += (path.empty() ? "" : ":") + libraries.string();
  }
  return environment;
}

}  // namespace

PmixProcess::PmixProcess(EventLoop& loop, Children& children, const SpawnRequest& worker,
                         const link::MpiSetup& setup, Clock::duration timeout, Handlers handlers)
    : handlers_(std::move(handlers)), start_timer_(loop) {
  // A server installed beside the agent is preferred: the launcher's copy may not suit this host.
  std::string path = fs::read_symlink("/proc/self/exe").replace_filename(kProgram);
  Fd copy;
  if (::access(path.c_str(), X_OK) != 0) {
    copy = make_shared_memory(0);
    if (!write_all(copy.get(), setup.pmix_server)) throw_errno("cannot store the PMIx server");
    path = "/proc/self/fd/" + std::to_string(copy.get());
  }
  auto [near, far] = make_socket_pair();
  server_ = children.run_tool({.path = path,
                               .arguments = {kProgram},
                               .environment = environment_for(worker),
                               .input = far.get(),
                               .dies_with_parent = true},
                              [this](const ToolResult& result) { ended(result); });
  Fd output = duplicate(near.get());
  channel_.emplace(loop, std::move(near), std::move(output),
                   link::Channel::Handlers{[this](std::string_view frame) { handle_frame(frame); },
                                           [](const std::string&) {}});
  channel_->send(to_frame(pmix::PmixJob{setup.layout, folder_.path()}));
  start_timer_.start(timeout, [this] {
    fault_ = "did not start in time; raise --host-timeout";
    server_.signal(SIGKILL);
  });
}

void PmixProcess::handle_frame(std::string_view frame) {
  auto message = wire::decode<pmix::FromServer>(frame);
  if (auto* ready = std::get_if<pmix::Ready>(&message)) {
    start_timer_.cancel();
    return handlers_.on_ready(std::move(ready->variables));
  }
  if (const auto* log = std::get_if<pmix::Log>(&message)) {
    handlers_.on_log(log->rank, log->text);
    return channel_->send(to_frame(pmix::Acknowledged{}));
  }
  const auto& report = std::get<link::MpiReport>(message);
  const bool is_awaited = std::holds_alternative<link::MpiFinalized>(report.body) ||
                          std::holds_alternative<link::MpiAborted>(report.body);
  handlers_.on_report(report);
  if (is_awaited) channel_->send(to_frame(pmix::Acknowledged{}));
}

void PmixProcess::receive(const link::Fenced& fenced) { channel_->send(to_frame(fenced)); }

void PmixProcess::shut_down() {
  is_shut_down_ = true;
  start_timer_.cancel();
  channel_->close();
}

void PmixProcess::ended(const ToolResult& result) {
  if (is_shut_down_) return;
  shut_down();
  const std::string said(trim(result.error).substr(0, 1000));
  if (said.find(std::string(kLibrary) + ": cannot open") != std::string::npos) {
    return handlers_.on_end(std::string("Open MPI needs a PMIx server, and there is no ") +
                            kLibrary +
                            " for it; install libpmix2, or name the library's folder with -e "
                            "LD_LIBRARY_PATH=...");
  }
  handlers_.on_end("the PMIx server " + (fault_.empty() ? result.status.describe() : fault_) +
                   (said.empty() ? "" : "\n" + said));
}

}  // namespace platoon::agent
