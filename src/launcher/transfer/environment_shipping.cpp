#include "launcher/transfer/environment_shipping.hpp"

#include <algorithm>
#include <mutex>
#include <semaphore>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/hosts/launcher_cache.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/transfer/environment_listing.hpp"

namespace platoon::launcher {
namespace {

// More would only share the launcher's link, and all be late.
constexpr int kHostsFedAtOnce = 4;
constexpr std::size_t kEnvironmentNameDigits = 16;

}  // namespace

// What the threads of all hosts use.
struct EnvironmentShipping::Shared {
  Shared(PythonEnvironment found, const Environment& environment)
      : python(std::move(found)),
        index(cache_file(environment, "environment-index", python.executable)) {}

  bool is_seen_by(link::FileSocket& host) const {
    const link::FilesListed there = host.ask(link::LookUpFiles{python.landmarks});
    return std::ranges::equal(
        there.entries, python.landmarks, [](const auto& entry, const auto& path) {
          const link::FileEntry here = link::entry_at(path, /*follows_link=*/true);
          return entry.kind == here.kind && entry.modified_ns == here.modified_ns;
        });
  }

  const EnvironmentListing& listing() {
    const std::lock_guard lock(mutex);
    if (!listed) listed = list_environment(python, index);
    return *listed;
  }

  link::EnvironmentOpened open(link::FileSocket& host, const std::string& store,
                               const std::string& host_project, bool will_store) {
    link::ContentHash name;
    name.add(listing().hash + host_project);
    return host.ask(link::OpenEnvironment{store, name.hex().substr(0, kEnvironmentNameDigits),
                                          listing().platform, will_store});
  }

  // `on_wanted` gets the size of what the host lacks.
  link::EnvironmentOpened send(link::FileSocket& host, const std::string& host_project,
                               const std::function<void(std::int64_t)>& on_wanted,
                               TransferProgress& progress) {
    turns.acquire();
    const std::shared_ptr<void> turn(nullptr, [this](void*) { turns.release(); });
    link::StoreEnvironment request{listing().manifest};
    request.manifest.relocation.host_project = host_project;
    const link::FilesWanted wanted = host.ask(std::move(request));
    const std::vector<link::ShippedFile>& files = listing().manifest.files;
    std::int64_t bytes = 0;
    for (const std::uint32_t place : wanted.files) bytes += files.at(place).entry.size;
    on_wanted(bytes);
    for (const std::uint32_t place : wanted.files)
      send_compressed(host, files[place].entry.path, [&](std::size_t sent) { progress.add(sent); });
    return host.receive<link::EnvironmentOpened>();
  }

  const PythonEnvironment python;
  const std::string index;
  std::mutex mutex;
  std::optional<EnvironmentListing> listed;
  std::counting_semaphore<> turns{kHostsFedAtOnce};
};

std::string environment_store(const Environment& environment) {
  std::string store = cache_folder(environment, "environments");
  if (!store.empty()) return store;
  throw ProblemError(Problem::Code::sync_failed, "its login sets no HOME",
                     "name a folder with -e XDG_CACHE_HOME=FOLDER");
}

EnvironmentShipping::EnvironmentShipping(Connector& connector, Console& console, HostSet& hosts,
                                         Mode mode)
    : connector_(connector), console_(console), hosts_(hosts), mode_(mode) {}

EnvironmentShipping::~EnvironmentShipping() = default;

void EnvironmentShipping::begin(HostId host, link::Prepare job, OnDone on_done) {
  if (!connector_.plan.ship_env.value || hosts_[host].host().is_local)
    return on_done({.job = std::move(job)});
  cancel(host);
  Delivery& delivery = deliveries_[host];
  delivery.job = std::move(job);
  delivery.on_done = std::move(on_done);
  delivery.step = connector_.progress.begin("comparing the environment with", hosts_.name(host));
  if (shared_ || probe_fault_) return start(host);
  if (probe_.pid() == 0) probe();
}

void EnvironmentShipping::probe() {
  try {
    const SpawnRequest request = probe_request(connector_.plan, connector_.environment);
    probe_ = connector_.children.run_tool(request, [this, path = request.path](const auto& result) {
      take_probe([&] {
        if (!result.status.succeeded()) {
          const std::vector<std::string> said = nonblank_lines(result.error);
          throw ProblemError(Problem::quoting(
              Problem::Code::no_program,
              path + " " + result.status.describe() + (said.empty() ? "" : ": " + said.back()),
              "activate an environment with Python 3.7 or later"));
        }
        shared_ = std::make_shared<Shared>(read_probe(path, result.output), connector_.environment);
      });
    });
  } catch (const std::runtime_error&) {
    take_probe([] { throw; });
  }
}

void EnvironmentShipping::take_probe(const std::function<void()>& read) {
  try {
    read();
  } catch (const std::runtime_error& error) {
    probe_fault_ = problem_of(error, Problem::Code::no_program);
  }
  for (const HostId host : hosts_.ids()) {
    if (deliveries_.contains(host)) start(host);
  }
}

void EnvironmentShipping::start(HostId host) {
  if (probe_fault_) return finish(host, {probe_fault_});
  Delivery& delivery = deliveries_.at(host);
  const std::string host_project =
      shared_->python.project.empty()
          ? ""
          : expand_home(connector_.plan.workdir.value, delivery.job.environment);
  const auto show = [this, &delivery](const std::string& text) {
    delivery.step = connector_.progress.begin("copying the environment to", text);
  };
  const auto work = [=, this, shared = shared_, job = delivery.job, name = hosts_.name(host),
                     will_store = mode_ == Mode::copy](FileTask::Sessions& sessions,
                                                       const Mailbox::Post& post) {
    Shipment shipment{.job = job};
    link::FileSocket& session = sessions.front();
    TransferProgress progress(post, show);
    const auto on_wanted = [&](std::int64_t bytes) {
      post([this, text = fmt::format("copying {} of the environment {} to {}", describe_size(bytes),
                                     config::printable(shared->python.origin), name)] {
        console_.inform(text);
      });
      progress.begin(name, bytes);
    };
    try {
      if (!shared->is_seen_by(session)) {
        link::EnvironmentOpened copy =
            shared->open(session, environment_store(job.environment), host_project, will_store);
        if (copy.root.empty() && will_store)
          copy = shared->send(session, host_project, on_wanted, progress);
        shipment.is_lacking = copy.root.empty();
        if (!shipment.is_lacking) redirect_to_copy(shared->python, copy, shipment.job);
      }
    } catch (const std::exception& error) {
      shipment.problem = problem_of(error, Problem::Code::sync_failed);
    }
    post([this, host, shipment] { finish(host, shipment); });
  };
  delivery.task.emplace(connector_.loop, hosts_, std::vector{host}, work);
}

void EnvironmentShipping::finish(HostId host, Shipment shipment) {
  const OnDone on_done = std::move(deliveries_.at(host).on_done);
  cancel(host);
  if (shipment.problem) shipment.problem->what.insert(0, "--ship-env failed: ");
  on_done(shipment);
}

}  // namespace platoon::launcher
