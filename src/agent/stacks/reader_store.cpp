#include "agent/stacks/reader_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "agent/processes/background.hpp"
#include "base/environment.hpp"

namespace platoon::agent {
namespace {

constexpr std::size_t kMaxReaderBytes = std::size_t{256} << 20;

std::string beside_agent(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Fd load_program(const char* name) {
  const std::string bytes = read_file_or_empty(beside_agent(name), kMaxReaderBytes);
  return bytes.empty() ? Fd() : memory_file_of(bytes);
}

// If this fails, the next job sends the program again.
void keep_program(const char* name, const std::string& bytes) {
  const std::string path = beside_agent(name);
  write_and_rename(path + "." + random_id(8), path, bytes, 0700, /*is_durable=*/true);
}

// By this process's id, since the reader opens it too.
std::string path_in_memory(const Fd& file) {
  return file ? "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(file.get()) : "";
}

}  // namespace

void ReaderStore::when_loaded(Callback callback) {
  if (is_loaded_) return callback();
  if (waiting_.empty()) {
    run_in_background([this, post = mailbox_.sender()] {
      const auto programs = std::make_shared<std::pair<Fd, Fd>>(load_program(link::kPythonReader),
                                                                load_program(link::kStackReader));
      post([this, programs] {
        std::tie(python_reader_, stack_reader_) = std::move(*programs);
        is_loaded_ = true;
        for (const Callback& waiter : std::exchange(waiting_, {})) waiter();
      });
    });
  }
  waiting_.push_back(std::move(callback));
}

std::string ReaderStore::python_reader() const { return path_in_memory(python_reader_); }
std::string ReaderStore::stack_reader() const { return path_in_memory(stack_reader_); }

void ReaderStore::store(const link::StoreReader& piece) {
  arriving_.resize(piece.offset);
  arriving_ += piece.bytes;
  if (!piece.is_last) return;
  (piece.is_python_reader ? python_reader_ : stack_reader_) = memory_file_of(arriving_);
  run_in_background([name = piece.is_python_reader ? link::kPythonReader : link::kStackReader,
                     bytes = std::exchange(arriving_, {})] { keep_program(name, bytes); });
}

}  // namespace platoon::agent
