#include "base/wire.hpp"
#include "fuzz/targets.hpp"
#include "link/frames.hpp"
#include "link/messages.hpp"
#include "link/worker_socket.hpp"

namespace platoon::fuzz {
namespace {

// What decodes must survive another trip. The first need not be exact: a map may repeat a key.
template <class Message>
void decode(std::string_view payload) {
  std::string again;
  try {
    again = wire::encode(wire::decode<Message>(payload));
  } catch (const wire::Malformed&) {
    return;
  }
  require(again.size() <= payload.size());
  require(wire::encode(wire::decode<Message>(again)) == again);
}

std::vector<std::string> frames_of(std::string_view stream, std::size_t piece, bool greeted) {
  link::FrameReader reader;
  if (greeted) reader.expect_greeting();
  std::vector<std::string> frames;
  try {
    for (std::size_t at = 0; at < stream.size(); at += piece) {
      reader.append(stream.substr(at, piece));
      while (const auto frame = reader.next()) frames.emplace_back(*frame);
    }
  } catch (const wire::Malformed& error) {
    frames.emplace_back(error.what());
  }
  return frames;
}

void run_link(std::string_view input) {
  decode<link::ToAgent>(input);
  decode<link::ToLauncher>(input);
  decode<link::worker_socket::WorkerRequest>(input);
  decode<link::worker_socket::WorkerReply>(input);
  for (const bool greeted : {false, true}) {
    require(frames_of(input, 7, greeted) == frames_of(input, input.size(), greeted));
  }
}

std::vector<std::string> link_examples() {
  const std::string hello = link::encode(link::Hello{"h1", {{"A", "b"}}, {{"lo", "::1", 128}}});
  return {hello,
          "Welcome\n" + std::string(link::kGreeting).append(link::kVersion) + "\n" +
              link::frame(hello) + link::frame(link::encode(link::StreamData{1, "text"})),
          link::encode(link::Request{
              1, link::Prepare{"job", "/work", {.program = "train", .arguments = {"x"}}}}),
          link::encode(link::Start{{{0, {{"RANK", "0"}}, 0, 1, {2, 3}}}, {{"A", "b"}}, 1}),
          link::encode(link::Reply{2, link::Inspection{{{0, 9, "python", 'S', "poll"}}}}),
          link::encode(link::Reply{
              3, link::Prepared{.gpus = {.amd = {.fault = link::gpu_fault("what", "fix")}}}}),
          wire::encode(link::worker_socket::WorkerRequest{
              .job_id = "job", .body = link::worker_socket::ShareMemory{"key", 64, 2}})};
}

}  // namespace

Target link_target() { return {run_link, link_examples}; }

}  // namespace platoon::fuzz
