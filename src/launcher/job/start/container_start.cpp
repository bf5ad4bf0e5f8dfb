#include "launcher/job/start/container_start.hpp"

#include <algorithm>

#include "config/words.hpp"

namespace platoon::launcher {
namespace {

// Each of these is the start of a name, or with "=" a whole one.
constexpr std::string_view kOfHostsSoftware[] = {
    "PATH=",      "LD_LIBRARY_PATH=", "LD_PRELOAD=", "LIBRARY_PATH=", "CPATH=",   "CC=",
    "CXX=",       "PYTHONHOME=",      "VIRTUAL_ENV", "CONDA_",        "PYENV_",   "CUDA_HOME=",
    "CUDA_PATH=", "ROCM_PATH=",       "BASH_FUNC_",  "BASH_ENV=",     "SSL_CERT_"};
// A runtime sets some of these by itself, and an image may, but they are the user's or the job's.
constexpr std::string_view kNeverTheImages[] = {
    "HOME=", "USER=",       "LOGNAME=", "PWD=",    "TERM=", "TMPDIR=", "CUDA_VISIBLE_DEVICES=",
    "RANK=", "WORLD_SIZE=", "MASTER_",  "PLATOON_"};

bool starts_as(const std::string& name, const auto& starts) {
  return std::ranges::any_of(
      starts, [text = name + "="](std::string_view start) { return text.starts_with(start); });
}

}  // namespace

link::OpenContainer container_request(const config::Plan& plan, const link::Prepare& job) {
  const Environment& environment = job.environment;
  return {.image = expand_home(plan.container.value, environment),
          .arguments = config::split_arguments({plan.container_args.value.value_or("")}),
          .job_id = job.job_id,
          .folders = {expand_home(job.folder, environment), value_of(environment, "HOME"),
                      expand_home("~/.cache", environment), value_of(environment, "TMPDIR")},
          .environment = environment,
          .wants_gpus = job.list_gpus};
}

void enter_container(const link::ContainerOpened& container, HostSetup& host, link::Prepare& job) {
  Environment& environment = host.environment;
  std::erase_if(environment,
                [](const auto& variable) { return starts_as(variable.first, kOfHostsSoftware); });
  // The home folder is shared with it, and what pip has put there is for the host's Python.
  environment["PYTHONNOUSERSITE"] = "1";
  for (const auto& [name, value] : container.environment) {
    if (!starts_as(name, kNeverTheImages)) environment[name] = value;
  }
  for (const auto& [name, setting] : host.config.env) environment[name] = setting.value;
  job.environment = environment;
}

}  // namespace platoon::launcher
