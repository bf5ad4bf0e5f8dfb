#include "agent/container/container.hpp"

#include <unistd.h>

#include "agent/processes/keeper.hpp"
#include "agent/processes/process_tree.hpp"
#include "agent/workers/leftovers.hpp"
#include "base/text.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

// The launcher numbers its requests from 1.
constexpr link::RequestId kOwnRequest = 0;
constexpr std::chrono::seconds kRuntimeExitTimeout{10};

template <class... Types>
bool holds_one_of(const auto& variant) {
  return (std::holds_alternative<Types>(variant) || ...);
}

std::string last_words_of(const ToolResult& result) {
  const std::vector<std::string> said = nonblank_lines(result.error);
  return said.empty() ? result.status.describe() : "said: " + said.back().substr(0, 1000);
}

}  // namespace

void join_agent_of_host(const std::string& socket_name) {
  const Fd socket = link::local_socket::connect(socket_name, SOCK_STREAM);
  if (!link::local_socket::peer_is_this_user(socket.get()))
    throw std::runtime_error("the container does not run as the job's user");
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(socket.get(), stream);
}

void Container::open(const link::OpenContainer& request, const SendReply& reply) {
  request_ = request;
  on_opened_ = reply;
  choose_runtime(
      tools_, request_,
      [this](const Runtime& runtime) {
        try {
          if (!on_closed_) start(runtime);
        } catch (const std::exception& error) {
          on_opened_(problem_of(error, Problem::Code::agent_failed));
        }
      },
      reply);
}

void Container::start(const Runtime& runtime) {
  runtime_name_ = runtime.name;
  const std::string name = "platoon-" + request_.job_id + "-" + random_id(8);
  listener_.emplace(loop_, link::local_socket::listen(name, SOCK_STREAM),
                    [this](Fd socket) { accept(std::move(socket)); });
  SpawnRequest request{.path = runtime.path,
                       .arguments = removal_arguments(runtime, name),
                       .environment = request_.environment,
                       .dies_with_parent = true};
  removal_ = request;
  if (!removal_.arguments.empty()) leave_clean_up_with_keeper(keeper_, removal_);
  request.arguments = run_arguments(runtime, request_, name, {kInContainerArgument, name});
  runtime_ =
      children_.run_tool(request, [this](const ToolResult& result) { runtime_ended(result); });
}

void Container::accept(Fd socket) {
  if (channel_ || !link::local_socket::peer_is_this_user(socket.get())) return;
  Fd input = duplicate(socket.get());
  // The runtime's exit follows the end, and tells why.
  channel_.emplace(loop_, std::move(input), std::move(socket),
                   link::Channel::Handlers{[this](std::string_view frame) { receive(frame); },
                                           [](const std::string&) {}});
  channel_->expect_greeting();
}

bool Container::is_about_workers(const link::ToAgent& message) {
  using namespace link;
  if (const auto* request = std::get_if<Request>(&message))
    return holds_one_of<Inspect, Measure, ReadStacks, StoreReader, AwaitTails, Examine>(
        request->body);
  return holds_one_of<Start, StreamCredit, RanksEnded, Stop, Kill, Signal, Fenced, Input, Preload,
                      ImportsLearned>(message);
}

void Container::send(const link::ToAgent& message) {
  if (channel_) channel_->send(link::encode(message));
}

void Container::prepare(link::Prepare job, SendReply reply) {
  host_ = job.host;
  job.list_gpus = false;
  on_prepared_ = std::move(reply);
  send(link::Request{kOwnRequest, std::move(job)});
}

void Container::receive(std::string_view frame) {
  const link::ToLauncher message = link::decode_to_launcher(frame);
  const auto* reply = std::get_if<link::Reply>(&message);
  if (const auto* hello = std::get_if<link::Hello>(&message)) {
    if (on_opened_)
      std::exchange(on_opened_,
                    nullptr)(link::ContainerOpened{runtime_name_, hello->login_environment});
  } else if (reply != nullptr && reply->id == kOwnRequest) {
    if (on_prepared_) std::exchange(on_prepared_, nullptr)(reply->body);
  } else if (!std::holds_alternative<link::Heartbeat>(message)) {
    handlers_.report(message);
  }
}

void Container::runtime_ended(const ToolResult& result) {
  channel_.reset();
  // Docker and Podman remove a container that ends while they watch.
  if (result.status.succeeded()) leave_clean_up_with_keeper(keeper_, {});
  if (on_closed_) return on_closed_();
  if (on_opened_) {
    return on_opened_(Problem::quoting(Problem::Code::no_program,
                                       "the image " + request_.image + " does not start: " +
                                           runtime_name_ + " " + last_words_of(result),
                                       "check its name, or pull it there with " + runtime_name_));
  }
  const auto report = [this, said = last_words_of(result)](const ToolAnswers&) {
    kill_descendants();
    kill_leftovers(request_.job_id, host_);
    handlers_.on_lost(
        {Problem::Code::agent_failed, "its container has ended: " + runtime_name_ + " " + said});
  };
  // Only the runtime's client may have gone. Podman cannot remove a container whose monitor is
  // killed first.
  if (removal_.arguments.empty()) return report({});
  tools_.run({removal_.path,
              {{removal_.arguments.begin() + 1, removal_.arguments.end()}},
              removal_.environment,
              kRuntimeExitTimeout},
             report);
}

void Container::close(Clock::duration grace, Callback on_closed) {
  on_closed_ = std::move(on_closed);
  listener_.reset();
  // The keeper ends a runtime that is still pulling the image.
  if (runtime_.pid() == 0 || !channel_) return on_closed_();
  channel_.reset();
  close_timer_.start(grace + kKillTimeout + kRuntimeExitTimeout, on_closed_);
}

}  // namespace platoon::agent
