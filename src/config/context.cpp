#include "config/context.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "config/limits.hpp"

namespace platoon::config {
namespace {

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace

bool starts_at_home(const Word& path) {
  if (!path.text.starts_with('~')) return false;
  if (path.text.size() > 1 && path.text[1] != '/') {
    reject(path, "starts with another user's home folder; write the path in full");
  }
  return true;
}

std::string local_path(const Word& path, const LaunchContext& context) {
  std::string full = path.text;
  if (starts_at_home(path)) {
    const std::string home = variable(context, "HOME");
    if (home.empty()) reject(path, "starts with ~, but HOME is not set; write the path in full");
    full.replace(0, 1, home);
  }
  if (full.starts_with('/')) return full;
  if (full.starts_with("./")) full.erase(0, 2);
  const std::string& folder = context.working_folder;
  if (full.empty() || full == ".") return folder;
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", full);
}

bool file_exists(const Word& path, const LaunchContext& context) {
  const std::string full = local_path(path, context);
  if (context.files != nullptr && context.files->contains(full)) {
    return context.files->at(full).has_value();
  }
  const bool exists = ::access(full.c_str(), F_OK) == 0;
  if (!exists && context.files != nullptr) context.files->emplace(full, std::nullopt);
  return exists;
}

std::string read_text(const Word& path, const LaunchContext& context) {
  SavedFiles unsaved;
  const std::string full = local_path(path, context);
  std::optional<std::string>& saved = (context.files != nullptr ? *context.files : unsaved)[full];
  if (saved) return *saved;
  std::string text;
  try {
    text = read_file(full, kMaxFileBytes + 1);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::is_a_directory) reject(path, "is a folder, not a file");
    reject(path, fmt::format("cannot be read: {}", error.code().message()));
  }
  if (text.size() > kMaxFileBytes) {
    reject(path, fmt::format("is larger than {} MiB, which is the limit", kMaxFileBytes >> 20));
  }
  if (text.find('\0') != std::string::npos) {
    reject(path, "holds zero bytes, so it is UTF-16 or binary; save it as UTF-8 text");
  }
  // Byte order marks land in the middle too, where files were joined with cat.
  text = replace_all(text, "\xEF\xBB\xBF", "");
  // Text pasted from a web page has no-break spaces, which Python strips like any others.
  text = replace_all(text, "\xC2\xA0", " ");
  return saved.emplace(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"));
}

std::optional<std::string> tool_output(std::vector<std::string> command,
                                       const Environment& environment) {
  const std::optional<std::string> path = find_system_program(command.front(), environment);
  if (!path) return std::nullopt;
  // A file, since a child that the tool leaves behind would keep a pipe from ending.
  const Fd output = make_shared_memory(0);
  const pid_t pid = spawn({.path = *path,
                           .arguments = std::move(command),
                           .environment = environment,
                           .output = output.get(),
                           .dies_with_parent = true});
  int status = 0;
  if (TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)) != pid || status != 0) return std::nullopt;
  return read_all(output, kMaxFileBytes);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace platoon::config
