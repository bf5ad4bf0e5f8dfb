#include "stacks/native_stacks.hpp"

#include <fcntl.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <mutex>
#include <utility>

#include "stacks/python_stacks.hpp"
#include "stacks/symbols.hpp"

// libdw refers to dlopen only to load debuginfod's client, which a static program cannot.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name
extern "C" void* __wrap_dlopen(const char*, int) { return nullptr; }

namespace platoon::stacks {
namespace {

// DWARF's numbers for the stack pointer and the frame pointer.
#if defined(__aarch64__)
constexpr int kStackPointer = 31;
constexpr int kFramePointer = 29;
// A return address may be signed in the bits above these, which libdw would take as part of it.
constexpr Dwarf_Word kAddressBits = (Dwarf_Word{1} << 48) - 1;
#else
constexpr int kStackPointer = 7;
constexpr int kFramePointer = 6;
constexpr Dwarf_Word kAddressBits = ~Dwarf_Word{0};
#endif

constexpr std::size_t kMaxNativeFrames = 100;
constexpr int kFramePointerGuesses = 24;

// The result of one walk up a stack.
struct Walk {
  std::vector<Dwarf_Addr> addresses;
  Dwarf_Word last_sp = 0;
  bool has_reached_python = false;
};

// Opens a module's file as the process sees it, which may be within a container.
int open_module(Dwfl_Module* module, void** pid, const char* name, Dwarf_Addr base, char** file,
                Elf** elf) {
  const std::string path = "/proc/" + std::to_string(*static_cast<int*>(*pid)) + "/root" + name;
  if (std::error_code missing; !std::filesystem::is_regular_file(path, missing)) {
    return ::dwfl_linux_proc_find_elf(module, pid, name, base, file, elf);
  }
  return ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
}

// libdw's own search would ask debuginfod's servers.
int find_no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*,
                       GElf_Word, char**) {
  return -1;
}

class Unwinder {
 public:
  explicit Unwinder(int pid) : pid_(pid) {
    static constexpr Dwfl_Callbacks kFiles{open_module, find_no_debug_file};
    static constexpr Dwfl_Thread_Callbacks kThreads{.next_thread = next_thread,
                                                    .memory_read = read_word,
                                                    .set_initial_registers = set_registers};
    dwfl_.reset(::dwfl_begin(&kFiles));
    ::dwfl_linux_proc_report(dwfl_.get(), pid);
    ::dwfl_report_end(dwfl_.get(), nullptr, nullptr);
    const auto give_pid = [](Dwfl_Module*, void** data, const char*, Dwarf_Addr, void* id) -> int {
      *data = id;
      return DWARF_CB_OK;
    };
    ::dwfl_getmodules(dwfl_.get(), give_pid, &pid_, 0);
    ::dwfl_attach_state(dwfl_.get(), nullptr, pid, &kThreads, this);
    std::error_code gone;
    program_ = std::filesystem::read_symlink("/proc/" + std::to_string(pid) + "/exe", gone);
  }

  link::Frames frames_of(const CapturedThread& thread) {
    link::Frames frames;
    if (thread.stack.empty()) return frames;
    thread_ = &thread;
    for (const Dwarf_Addr address : longest_walk().addresses) {
      const link::Frames found = frames_at(module_at(address), address, program_);
      frames.insert(frames.end(), found.begin(), found.end());
    }
    return frames;
  }

 private:
  // Of a sleeping thread the kernel tells no frame pointer, so a walk can end at the first function
  // that needs it. That pointer leads to a saved one with a return address after it, and the right
  // guess is the one that unwinds the most frames.
  Walk longest_walk() {
    Walk best = walk(0);
    if (!thread_->registers.empty()) return best;
    Dwarf_Word place = std::max(best.last_sp, thread_->sp);
    Dwarf_Word address = 0;
    for (int guesses = 0; guesses < kFramePointerGuesses && !best.has_reached_python &&
                          read_word(nullptr, place + sizeof place, &address, this);
         place += sizeof place) {
      if (module_at(address) == nullptr) continue;
      ++guesses;
      Walk other = walk(place);
      if (other.has_reached_python || other.addresses.size() > best.addresses.size())
        best = std::move(other);
    }
    return best;
  }

  Walk walk(Dwarf_Word frame_pointer) {
    frame_pointer_ = frame_pointer;
    walk_ = {};
    ::dwfl_getthread_frames(dwfl_.get(), pid_, take_frame, this);
    return walk_;
  }

  Dwfl_Module* module_at(Dwarf_Addr address) const {
    Dwfl_Module* module = ::dwfl_addrmodule(dwfl_.get(), address);
    Dwarf_Addr end = 0;
    ::dwfl_module_info(module, nullptr, nullptr, &end, nullptr, nullptr, nullptr, nullptr);
    return address < end ? module : nullptr;
  }

  static int take_frame(Dwfl_Frame* frame, void* unwinder) {
    auto& self = *static_cast<Unwinder*>(unwinder);
    Dwarf_Addr address = 0;
    bool is_activation = false;
    if (!::dwfl_frame_pc(frame, &address, &is_activation)) return DWARF_CB_ABORT;
    // A return address can lie just past the end of its function.
    if (!is_activation) --address;
    Dwfl_Module* module = self.module_at(address);
    if (module == nullptr) return DWARF_CB_ABORT;
    ::dwfl_frame_reg(frame, kStackPointer, &self.walk_.last_sp);
    self.walk_.has_reached_python = is_interpreter(path_of(module));
    if (self.walk_.has_reached_python) return DWARF_CB_ABORT;
    self.walk_.addresses.push_back(address);
    return self.walk_.addresses.size() < kMaxNativeFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  // To libdw the process has a single thread, which stands for the one being unwound.
  static pid_t next_thread(Dwfl*, void* unwinder, void** thread) {
    return std::exchange(*thread, unwinder) == nullptr ? static_cast<Unwinder*>(unwinder)->pid_ : 0;
  }

  static bool read_word(Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* unwinder) {
    const CapturedThread& thread = *static_cast<Unwinder*>(unwinder)->thread_;
    const Dwarf_Addr offset = address - thread.sp;
    if (offset >= thread.stack.size() || thread.stack.size() - offset < sizeof *word) return false;
    std::memcpy(word, thread.stack.data() + offset, sizeof *word);
    *word &= kAddressBits;
    return true;
  }

  static bool set_registers(Dwfl_Thread* target, void* unwinder) {
    const auto& self = *static_cast<Unwinder*>(unwinder);
    const CapturedThread& thread = *self.thread_;
    ::dwfl_thread_state_register_pc(target, thread.pc);
    if (!thread.registers.empty()) {
      return ::dwfl_thread_state_registers(target, 0, thread.registers.size(),
                                           thread.registers.data());
    }
    if (self.frame_pointer_ != 0) {
      ::dwfl_thread_state_registers(target, kFramePointer, 1, &self.frame_pointer_);
    }
    return ::dwfl_thread_state_registers(target, kStackPointer, 1, &thread.sp);
  }

  int pid_;
  std::string program_;
  std::unique_ptr<Dwfl, decltype(&::dwfl_end)> dwfl_{nullptr, ::dwfl_end};
  const CapturedThread* thread_ = nullptr;
  Dwarf_Word frame_pointer_ = 0;
  Walk walk_;
};

}  // namespace

std::vector<link::Frames> unwind(int pid, const std::vector<CapturedThread>& threads) {
  Unwinder unwinder(pid);
  std::vector<link::Frames> stacks;
  stacks.reserve(threads.size());
  for (const CapturedThread& thread : threads) stacks.push_back(unwinder.frames_of(thread));
  return stacks;
}

}  // namespace platoon::stacks
