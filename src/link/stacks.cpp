#include "link/stacks.hpp"

#include <algorithm>
#include <array>

namespace platoon::link {

bool is_users_python(const std::string& file) {
  const auto has = [&file](const char* part) { return file.find(part) != std::string::npos; };
  // "<string>" is the file of `python -c`.
  if (file.starts_with('<')) return file == "<string>" || file == "<stdin>";
  return !has("/site-packages/") && !has("/dist-packages/") && !has("/lib/python") &&
         !has("/lib64/python") && !has("/torchinductor_") && !has("/torch/distributed/");
}

bool has_own_frame(const Frames& frames) {
  return std::ranges::count(frames, true, &Frame::is_own) > 0;
}

bool awaits_helper(const Frames& frames) {
  for (const Frame& frame : frames) {
    if (frame.is_own) return false;
    for (const char* module : {"/multiprocessing/", "/concurrent/futures/", "/subprocess.py",
                               "/queue.py", "/joblib/parallel.py"}) {
      if (frame.file.find(module) != std::string::npos) return true;
    }
    if (frame.file.ends_with("/threading.py") && frame.function.ends_with("join")) return true;
  }
  return false;
}

bool is_in_backward(const Frames& frames) {
  const auto python = std::ranges::find(frames, false, &Frame::is_native);
  return python != frames.end() && python->file.find("/torch/autograd/") != std::string::npos;
}

bool is_in_gpu_driver(const Frame& frame) {
  return frame.is_native &&
         std::ranges::any_of(std::array{"/libcuda.", "/libcudart.", "/libamdhip64."},
                             [&frame](const char* library) {
                               return frame.file.find(library) != std::string::npos;
                             });
}

}  // namespace platoon::link
