#pragma once

// The display of --watch: frames of text on standard output, each in place of the last on a screen,
// and one after another in a pipe. A job process draws on it by sending its front end a
// ScreenFrame.
//
// On a screen, the key q ends the process with 0, whatever it is waiting for. The terminal gets its
// modes back then, at the destructor, and at any signal that ends or suspends the process. A
// process has one LiveScreen at most.

#include <cstddef>
#include <mutex>
#include <string>
#include <thread>

#include "base/fd.hpp"

namespace platoon::launcher {

class LiveScreen {
 public:
  LiveScreen();
  LiveScreen(const LiveScreen&) = delete;
  ~LiveScreen();

  // How many lines a frame may have.
  std::size_t lines() const;
  // `frame` ends with a newline, and may have colours. What does not fit is cut off.
  void draw(const std::string& frame);

 private:
  void read_keys();

  bool is_screen_;
  bool has_drawn_ = false;
  std::mutex drawing_;
  Pipe closing_;
  std::thread key_reader_;
};

}  // namespace platoon::launcher
