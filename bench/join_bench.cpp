// Times simulated workers that join the real controller and pass a barrier. Each has a TCP
// connection and a CURVE handshake of its own; a thousand share a process.
//
//   bench-join WORKERS   prints the seconds, the controller's CPU seconds and its peak MiB

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include <fmt/core.h>
#include <zmq.hpp>

#include "base/fd.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "controller/server.hpp"

namespace {

using namespace platoon;
using namespace platoon::controller;

constexpr int kPerHost = 8;
constexpr int kPerProcess = 1000;

template <class Expected>
Expected receive(zmq::socket_t& socket) {
  zmq::message_t reply;
  std::ignore = socket.recv(reply);
  return std::get<Expected>(wire::decode<ControllerReply>(reply.to_string_view()));
}

bool simulate(const Ticket& ticket, int first, int count) {
  zmq::context_t context(1, count);
  std::vector<zmq::socket_t> sockets;
  const auto send = [&](int index, RequestBody body) {
    const int rank = first + index;
    const std::string request = wire::encode(ControllerRequest{.job_id = ticket.job_id,
                                                               .host = rank / kPerHost,
                                                               .local_rank = rank % kPerHost,
                                                               .body = std::move(body)});
    sockets[index].send(zmq::buffer(request));
  };
  for (int index = 0; index < count; ++index) {
    zmq::socket_t& socket = sockets.emplace_back(context, zmq::socket_type::dealer);
    socket.set(zmq::sockopt::curve_serverkey, ticket.server_key);
    socket.set(zmq::sockopt::curve_publickey, ticket.worker_key);
    socket.set(zmq::sockopt::curve_secretkey, ticket.worker_secret);
    socket.connect(ticket.endpoint);
    send(index, Join{});
  }
  for (int index = 0; index < count; ++index) {
    if (receive<Welcome>(sockets[index]).rank != first + index) return false;
    send(index, Barrier{"start"});
  }
  for (zmq::socket_t& socket : sockets) receive<Done>(socket);
  return true;
}

// Forks a process of simulated workers, and returns the pipe on which it waits for the ticket. The
// fork must come before the controller starts threads, and so before there is a ticket.
Fd fork_workers(int first, int count) {
  Pipe pipe = make_pipe();
  if (::fork() != 0) return std::move(pipe.write);
  char ticket[4096];
  const ssize_t size = ::read(pipe.read.get(), ticket, sizeof ticket);
  const bool is_well =
      size > 0 && simulate(wire::decode<Ticket>(std::string(ticket, size)), first, count);
  ::_exit(is_well ? 0 : 1);
}

double seconds(timeval time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

int run(int workers) {
  raise_open_file_limit();
  std::vector<Fd> pipes;
  for (int first = 0; first < workers; first += kPerProcess) {
    pipes.push_back(fork_workers(first, std::min(kPerProcess, workers - first)));
  }
  Server::Options options{.job_id = "bench", .listens_on_tcp = true};
  for (int first = 0; first < workers; first += kPerHost) {
    options.hosts.push_back(
        {fmt::format("n{:04}", first / kPerHost), std::min(kPerHost, workers - first)});
  }
  const Server server(std::move(options));

  const auto start = std::chrono::steady_clock::now();
  for (const Fd& pipe : pipes)
    write_all(pipe.get(), wire::encode(server.ticket_for(0, "127.0.0.1")));
  for (int status = 0; ::wait(&status) > 0;) {
    if (status != 0) throw std::runtime_error("a simulated worker failed");
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{:.3f} {:.3f} {}\n", taken.count(), seconds(usage.ru_utime) + seconds(usage.ru_stime),
             usage.ru_maxrss / 1024);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int workers = argc == 2 ? parse_number<int>(argv[1]).value_or(0) : 0;
    if (workers <= 0) throw std::runtime_error("usage: bench-join WORKERS");
    return run(workers);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
