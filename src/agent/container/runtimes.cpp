#include "agent/container/runtimes.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>

#include "base/text.hpp"
#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

using Words = std::vector<std::string>;

constexpr std::chrono::seconds kRuntimeTimeout{60};
constexpr const char* kAgentFolderInside = "/.platoon";

bool can_reach(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string image_file(const link::OpenContainer& request) {
  return std::filesystem::path(request.folders.front()) / request.image;
}

bool is_file_image(const std::string& image) {
  return image.starts_with('/') || image.starts_with('.') || image.ends_with(".sif");
}

std::optional<Runtime> find_runtime(Runtime::Kind kind, const char* name,
                                    const link::OpenContainer& request) {
  for (const Environment& environment : {request.environment, current_environment()}) {
    const std::optional<std::string> path = find_system_program(name, environment);
    if (path) return Runtime{kind, name, *path};
  }
  return std::nullopt;
}

// Asks each runtime in turn whether it has the image, and then whether it works at all.
struct RuntimeSearch : std::enable_shared_from_this<RuntimeSearch> {
  void ask(std::size_t at) {
    if (at == 2 * engines.size()) return give_up();
    const Runtime& runtime = engines[at % engines.size()];
    const bool is_for_image = at < engines.size();
    const Words words = is_for_image ? Words{"image", "inspect", request.image} : Words{"ps"};
    tools->run({runtime.path, {words}, request.environment, kRuntimeTimeout},
               [self = shared_from_this(), at, runtime, is_for_image](const ToolAnswers& answers) {
                 if (answers[0].failure.empty()) return self->on_chosen(runtime);
                 const Words said = nonblank_lines(answers[0].error);
                 if (!is_for_image)
                   self->faults +=
                       "\n" + runtime.name + ": " + (said.empty() ? answers[0].failure : said[0]);
                 self->ask(at + 1);
               });
  }

  void give_up() const {
    if (apptainer) return on_chosen(*apptainer);
    if (faults.empty()) {
      return on_failure({Problem::Code::no_program,
                         is_file_image(request.image) || engines_are_ruled_out
                             ? "there is no apptainer for the image " + request.image
                             : "there is no docker, podman or apptainer for --container",
                         "install it there, or use --ship-env instead"});
    }
    on_failure(Problem::quoting(Problem::Code::no_program,
                                "no container runtime works there:" + faults,
                                "ask for the right to use one, or use --ship-env instead"));
  }

  ToolRunner* tools = nullptr;
  link::OpenContainer request;
  std::function<void(const Runtime&)> on_chosen;
  std::function<void(const Problem&)> on_failure;
  std::vector<Runtime> engines;
  bool engines_are_ruled_out = false;
  std::optional<Runtime> apptainer;
  std::string faults;
};

// A link must find its target in the container as it spells it, which may be through another link.
void add_spellings(const std::filesystem::path& folder, std::set<std::string>& folders) {
  std::error_code missing;
  if (!std::filesystem::is_directory(folder, missing) || !folders.insert(folder).second) return;
  for (std::filesystem::path part = folder; part.has_relative_path(); part = part.parent_path()) {
    if (!std::filesystem::is_symlink(part, missing)) continue;
    const std::filesystem::path target =
        (std::filesystem::canonical(part.parent_path()) / std::filesystem::read_symlink(part) /
         folder.lexically_relative(part))
            .lexically_normal();
    add_spellings(target.has_filename() ? target : target.parent_path(), folders);
  }
}

// Data is often on another disk, and linked into the project. A link into the system is not
// followed, since its folder would hide the image's.
std::set<std::string> folders_to_share(const link::OpenContainer& request) {
  const std::set<std::string> of_system{"bin",  "dev",  "etc", "lib", "lib64",
                                        "proc", "sbin", "sys", "usr"};
  std::set<std::string> folders;
  const auto real_folder = [](const std::string& path) {
    std::error_code missing;
    return std::filesystem::is_directory(path, missing)
               ? std::filesystem::canonical(path, missing).string()
               : "";
  };
  for (const std::string& folder : request.folders) {
    const std::string real = real_folder(folder);
    if (real.size() > 1) add_spellings(folder, folders);
  }
  for (const std::string& name : link::names_in_or_none(request.folders.front())) {
    const std::string path = link::child_path(request.folders.front(), name);
    const std::string real = real_folder(path);
    if (real.size() > 1 && !of_system.contains(split(real, '/')[1])) add_spellings(path, folders);
  }
  for (const std::string& outer : std::set(folders)) {
    std::erase_if(folders, [&](const std::string& one) { return one.starts_with(outer + "/"); });
  }
  for (const std::string& folder : folders) {
    if (folder.find_first_of(":,") == std::string::npos) continue;
    throw ProblemError(Problem::Code::no_folder, "a container cannot be given the folder " + folder,
                       "rename it to have no colon or comma");
  }
  return folders;
}

Words apptainer_options(bool has_nvidia, bool has_amd) {
  Words words{"--silent", "exec", "--cleanenv"};
  if (has_nvidia) words.emplace_back("--nv");
  if (has_amd) words.emplace_back("--rocm");
  return words;
}

Words engine_options(bool is_podman, bool wants_gpus, bool has_nvidia) {
  Words words{"run",        "--rm",       "--network=host",    "--ipc=host",
              "--pid=host", "--uts=host", "--log-driver=none", "--security-opt=label=disable"};
  // An image's own USER must not apply.
  words.push_back("--user=" + std::to_string(::geteuid()) + ":" + std::to_string(::getegid()));
  std::vector<gid_t> groups(std::max(0, ::getgroups(0, nullptr)));
  groups.resize(std::max(0, ::getgroups(static_cast<int>(groups.size()), groups.data())));
  if (is_podman) {
    // It cannot exceed its user's limits, and would otherwise allow only 2,048 threads.
    words.insert(words.end(), {"--ulimit=host", "--pids-limit=-1"});
    if (::geteuid() != 0)
      words.insert(words.end(), {"--userns=keep-id", "--group-add=keep-groups"});
  } else {
    words.emplace_back("--ulimit=memlock=-1");
    for (const gid_t group : groups) words.push_back("--group-add=" + std::to_string(group));
  }
  if (has_nvidia) words.emplace_back(is_podman ? "--device=nvidia.com/gpu=all" : "--gpus=all");
  // Podman refuses a folder that holds no device.
  for (const std::string path : {"/dev/infiniband", "/dev/kfd", "/dev/dri"}) {
    if (!wants_gpus && path != "/dev/infiniband") continue;
    Words devices{path};
    for (const std::string& name : link::names_in_or_none(path))
      devices.push_back(link::child_path(path, name));
    for (const std::string& device : devices) {
      if (std::error_code missing; std::filesystem::is_character_file(device, missing))
        words.push_back("--device=" + device);
    }
  }
  return words;
}

}  // namespace

void choose_runtime(ToolRunner& tools, const link::OpenContainer& request,
                    std::function<void(const Runtime&)> on_chosen,
                    std::function<void(const Problem&)> on_failure) {
  if (is_file_image(request.image) && !can_reach(image_file(request))) {
    return on_failure({Problem::Code::no_program, "there is no image " + image_file(request),
                       "copy it there, or correct --container"});
  }
  const auto search = std::make_shared<RuntimeSearch>();
  search->tools = &tools;
  search->request = request;
  search->on_chosen = std::move(on_chosen);
  search->on_failure = std::move(on_failure);
  search->engines_are_ruled_out =
      is_file_image(request.image) || request.image.find("://") != std::string::npos;
  // Podman first, since `docker` may be a script that runs it, with other options than it needs.
  for (const auto& engine : {find_runtime(Runtime::Kind::podman, "podman", request),
                             find_runtime(Runtime::Kind::docker, "docker", request)}) {
    if (engine && !search->engines_are_ruled_out) search->engines.push_back(*engine);
  }
  for (const char* name : {"singularity", "apptainer"}) {
    if (auto found = find_runtime(Runtime::Kind::apptainer, name, request))
      search->apptainer = found;
  }
  search->ask(0);
}

Words run_arguments(const Runtime& runtime, const link::OpenContainer& request,
                    const std::string& name, const Words& arguments) {
  const bool is_apptainer = runtime.kind == Runtime::Kind::apptainer;
  const bool has_nvidia = request.wants_gpus && can_reach("/dev/nvidiactl");
  Words words =
      is_apptainer
          ? apptainer_options(has_nvidia, request.wants_gpus && can_reach("/dev/kfd"))
          : engine_options(runtime.kind == Runtime::Kind::podman, request.wants_gpus, has_nvidia);
  words.insert(words.begin(), runtime.name);
  const std::string share = is_apptainer ? "--bind=" : "--volume=";
  for (const std::string& folder : folders_to_share(request))
    words.push_back(join({share, folder, ":", folder}, ""));
  // The stack readers lie beside the agent, or are put there when they first come.
  const std::filesystem::path agent = std::filesystem::read_symlink("/proc/self/exe");
  const std::string inside = link::child_path(kAgentFolderInside, agent.filename().native());
  words.push_back(share + agent.parent_path().string() + ":" + kAgentFolderInside);
  if (!is_apptainer) words.insert(words.end(), {"--name=" + name, "--entrypoint=" + inside});
  words.insert(words.end(), request.arguments.begin(), request.arguments.end());
  if (!is_apptainer) {
    words.push_back(request.image);
  } else if (is_file_image(request.image)) {
    words.insert(words.end(), {image_file(request), inside});
  } else {
    const bool has_scheme = request.image.find("://") != std::string::npos;
    words.insert(words.end(), {(has_scheme ? "" : "docker://") + request.image, inside});
  }
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

Words removal_arguments(const Runtime& runtime, const std::string& name) {
  if (runtime.kind == Runtime::Kind::apptainer) return {};
  if (runtime.kind == Runtime::Kind::docker) return {runtime.name, "rm", "--force", name};
  return {runtime.name, "rm", "--force", "--time=0", name};
}

}  // namespace platoon::agent
