#include "launcher/job/start/host_preparation.hpp"

#include "launcher/job/start/container_start.hpp"
#include "launcher/job/start/snapshot_start.hpp"
#include "link/project_paths.hpp"

namespace platoon::launcher {

void HostPreparation::begin(HostSetup& host, const link::Hello& hello) {
  link::Prepare request;
  try {
    request = prepare_request(host, hello, plan_, context_.connector.environment, context_.job.id,
                              context_.job.shell);
  } catch (const ProblemError& error) {
    return context_.on_done(host.id, error.problem);
  }
  if (host.role == Role::controller) {
    request.command = context_.controller.value().command;
    request.folder = context_.controller.value().folder;
  }
  shipping_.begin(host.id, std::move(request), [this, &host](const Shipment& shipment) {
    if (shipment.problem) return context_.on_done(host.id, shipment.problem);
    host.environment = shipment.job.environment;
    bring_code(host, shipment.job);
  });
}

void HostPreparation::bring_code(HostSetup& host, link::Prepare request) {
  if (context_.job.code.snapshot) {
    link::OpenCopy open = open_copy_request(context_.job, host, request);
    return context_.copies.open(host.id, std::move(open),
                                [this, &host, request](const auto& problem) {
                                  context_.on_copy_opened();
                                  if (problem) return context_.on_done(host.id, problem);
                                  open_container(host, request, context_.copies.folder_on(host.id));
                                });
  }
  const auto target = sync_target(host, plan_);
  if (!target) return open_container(host, std::move(request), "");
  sync_.begin(host.id, *target, [this, &host, request](const SyncResult& copied) {
    if (copied.problem) return context_.on_done(host.id, copied.problem);
    host.kept_files = copied.kept;
    open_container(host, request, "");
  });
}

void HostPreparation::open_container(HostSetup& host, link::Prepare request,
                                     const std::string& copy) {
  if (plan_.container.value.empty() || host.role != Role::worker) return check(host, request);
  link::OpenContainer open = container_request(plan_, request);
  open.folders.push_back(context_.log_folder);
  if (!copy.empty()) {
    // Platoon's own files for the copy lie beside it, and its links lead to the real project.
    open.folders.push_back(link::parent_path(copy));
    open.folders.push_back(expand_home(context_.job.code.snapshot->host_project, host.environment));
  }
  steps_[host.id] =
      context_.connector.progress.begin("starting the container on", host.config.name);
  requests_[host.id] = context_.hosts.ask(
      host.id, std::move(open), kNoDeadline,
      [this, &host, request](const Result<link::ContainerOpened>& result) mutable {
        steps_.erase(host.id);
        if (result.problem) return context_.on_done(host.id, result.problem);
        enter_container(result.reply, host, request);
        check(host, request);
      });
}

void HostPreparation::check(HostSetup& host, const link::Prepare& request) {
  host.arguments = request.command.arguments;
  link::Prepare prepare = request;
  if (context_.inventories.contains(host.id)) prepare.list_gpus = false;
  const auto take = [this, &host](Result<link::Prepared> result) {
    if (result.problem) return context_.on_done(host.id, result.problem);
    if (auto listed = context_.inventories.extract(host.id)) result.reply.gpus = listed.mapped();
    const std::vector<Problem> problems = check_host(host, result.reply, plan_);
    if (!problems.empty()) return context_.on_done(host.id, combine(problems));
    claiming_.begin(host,
                    [this, &host](const auto& problem) { context_.on_done(host.id, problem); });
  };
  requests_[host.id] = context_.hosts.ask(host.id, std::move(prepare), kNoDeadline, take);
}

void HostPreparation::cancel(HostId host) {
  shipping_.cancel(host);
  sync_.cancel(host);
  context_.copies.cancel(host);
  requests_.erase(host);
  steps_.erase(host);
  claiming_.cancel(host);
  context_.inventories.erase(host);
}

}  // namespace platoon::launcher
