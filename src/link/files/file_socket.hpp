#pragma once

// One end of a file session: a tunnel in a link, with a thread at each end. Files are read and
// written there with calls that block, and neither a slow disk nor a large file holds up the link's
// heartbeats. A host needs no tool for it. link/files/protocol.hpp has the requests.

#include <functional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "base/problem.hpp"
#include "base/wire.hpp"
#include "link/files/protocol.hpp"

namespace platoon::link {

// The sender could not read a file. The session goes on.
class UnreadFile : public std::runtime_error {
 public:
  UnreadFile(const std::string& what, bool is_gone) : runtime_error(what), has_vanished(is_gone) {}

  bool has_vanished;
};

// The methods throw ProblemError with the peer's problem, or with `link_lost` once the session has
// ended.
class FileSocket {
 public:
  // Gives a piece of content as a zstd frame. Only the launcher has one.
  using Compress = std::function<std::string(std::string_view)>;

  explicit FileSocket(Fd socket) : socket_(std::move(socket)) {}

  template <class Message>
  void send(const Message& message) {
    send_frame(Tag::message, wire::encode(message));
  }
  template <class Message>
  Message receive() {
    return wire::decode<Message>(receive_message());
  }
  template <class Request>
  typename Request::Reply ask(Request request) {
    send(FileRequest(std::move(request)));
    return receive<typename Request::Reply>();
  }
  // It throws nothing.
  void send_problem(const Problem& problem);

  // `on_sent` gets the size of each piece.
  void send_content(const std::string& path, const Compress& compress = nullptr,
                    const std::function<void(std::size_t)>& on_sent = nullptr);
  // Throws UnreadFile too.
  void receive_content(const TakeBytes& take);

 private:
  enum class Tag : char { message, problem, bytes, compressed, end, unread, vanished };

  bool write_frame(Tag tag, std::string_view payload);
  void send_frame(Tag tag, std::string_view payload);
  Tag receive_frame();
  const std::string& receive_message();
  void read_exactly(char* into, std::size_t count);

  Fd socket_;
  std::string payload_;  // of the last frame received
};

}  // namespace platoon::link
