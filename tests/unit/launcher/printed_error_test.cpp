#include "launcher/job/report/printed_error.hpp"

#include <csignal>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "launcher/job/report/hints.hpp"
#include "launcher/job/report/output_tail.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

std::string traceback(const std::string& frame, const std::string& message, int depth = 1) {
  std::string text = "Traceback (most recent call last):\n";
  text += "  File \"train.py\", line 3, in " + frame + "\n";
  for (int line = 0; line < depth; ++line) text += "    step()\n";
  return text + message + "\n";
}

std::string verdict(const std::string& output) {
  const std::optional<PrintedError> error = find_error(output);
  if (!error) return "none";
  return std::string(error->uncaught ? "uncaught" : "logged") + (error->lost_peer ? " echo" : "");
}

TEST_CASE("a secondary error that the stop cuts short is never taken for a fault of its own") {
  const std::string echo = traceback("<module>", "ConnectionResetError: Connection reset by peer");
  for (std::size_t size = 0; size <= echo.size(); ++size) {
    const std::optional<PrintedError> error = find_error(echo.substr(0, size));
    CHECK((!error || error->lost_peer));
  }
}

TEST_CASE("an error is told from a peer's loss, and a fatal one from one that was logged") {
  const std::string own = traceback("<module>", "ValueError: bad shape");
  const std::string echo =
      traceback("<module>", "RuntimeError: [pair.cc:534] Connection closed by peer");
  const std::string chain =
      "\nDuring handling of the above exception, another exception occurred:\n\n";
  CHECK(verdict("") == "none");
  CHECK(verdict("epoch 3: error rate 0.1\n") == "none");
  CHECK(verdict("epoch 3: validation error: 0.12, best 0.1\n") == "none");
  CHECK(verdict("error: 10.0.0.2 is unknown\n") == "logged");
  CHECK(verdict(traceback("<module>",
                          "DistBackendError: NCCL error in: a.cpp:1, unhandled system error\n"
                          "ncclSystemError: System call failed.\nLast error:\n"
                          "socketProgress: Connection closed by remote peer h2")) ==
        "uncaught echo");
  CHECK(verdict(traceback("<module>", "PlatoonError: barrier failed: the job is stopping: ")) ==
        "uncaught echo");
  CHECK(verdict(own) == "uncaught");
  CHECK(verdict(echo) == "uncaught echo");
  CHECK(verdict(own + "[W] recv: Connection reset by peer\nterminate called\n") == "uncaught");
  CHECK(verdict(traceback("main", "KeyError: 1") + chain + echo) == "uncaught");
  CHECK(verdict(traceback("main", "BrokenPipeError: Broken pipe") + chain + own) ==
        "uncaught echo");
  CHECK(verdict(traceback("load", "OSError: bad image")) == "logged");
  CHECK(verdict(traceback("load", "OSError: bad image") + "1\n2\n3\n") == "none");
  CHECK(verdict("terminate called after throwing an instance of 'platoon::Error'\n"
                "  what():  the job has failed: rank 1\n") == "uncaught echo");
  CHECK(verdict("train: train.cpp:9: int main(): Assertion `n > 0' failed.\n") == "uncaught");
  CHECK(verdict("[rank1]: Traceback (most recent call last):\n"
                "[rank1]:   File \"a.py\", line 1, in <module>\n"
                "[rank1]:     send(\"broken pipe\")\n"
                "[rank1]: ValueError: bad shape\n") == "uncaught");
}

TEST_CASE("a report quotes the traceback, and keeps the message of a long one") {
  CHECK(lines_to_quote("1%\r2%\r\n\nend") == Lines{"2%", "end"});
  CHECK(lines_to_quote("before\n" + traceback("<module>", "KeyError: 1")).size() == 4);
  CHECK(lines_to_quote(std::string(5000, 'x')).at(0).size() == 1003);

  std::string output = traceback("<module>", "KeyError: 1", 100);
  for (int frame = 0; frame < 50; ++frame) output += "frame #1: c10::Error\n";
  const Lines quoted = lines_to_quote(output);
  REQUIRE(quoted.size() == 24);
  CHECK(quoted[0] == "Traceback (most recent call last):");
  CHECK(quoted[21] == "KeyError: 1");
}

TEST_CASE("a timeout marks a rank that waited only in the words of a collective") {
  const auto has_timed_out = [](const std::string& output) {
    const std::optional<PrintedError> error = find_error(output);
    return error && error->timed_out && error->lost_peer;
  };
  const std::string watchdog =
      "[rank0]:[E ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation timeout: "
      "WorkNCCL(SeqNum=7, OpType=ALLREDUCE) ran for 600004 milliseconds before timing out.\n";
  CHECK(has_timed_out(watchdog + "frame 0\nframe 1\nframe 2\nframe 3\n"));
  CHECK(has_timed_out(watchdog + "terminate called without an active exception\n"));
  for (const char* message :
       {"RuntimeError: Timed out waiting 8000ms for recv operation to complete",
        "RuntimeError: Application timeout caused pair closure",
        "torch.distributed.DistBackendError: Operation timed out after 600000 ms",
        "DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."}) {
    CAPTURE(message);
    CHECK(has_timed_out(traceback("<module>", message)));
  }
  for (const char* message : {"RuntimeError: DataLoader timed out after 5 seconds",
                              "ValueError: download of /data/nccl-bench/shard7 timed out",
                              "pycurl.error: Operation timed out after 3000 milliseconds",
                              "TimeoutError: timed out waiting for the server"}) {
    CAPTURE(message);
    CHECK(verdict(traceback("<module>", message)) == "uncaught");
  }
}

TEST_CASE("hints come only of evidence") {
  const Roster roster{.names = {"h1"},
                      .hosts = {{.workers = 1}},
                      .processes = {{.device = "cuda1", .status = ExitStatus{.code = 1}}}};
  const auto hint = [&](const std::string& output) {
    return join(hints_for(roster, roster.worker(0), output), "|");
  };
  CHECK(hint("ValueError: bad shape\n").empty());
  CHECK(hint("torch.OutOfMemoryError: CUDA out of memory.")
            .starts_with("cuda1 of h1 is out of memory"));
  CHECK(hint("OSError: [Errno 28] No space left on device").starts_with("a disk of h1 is full"));
  CHECK(hint("ImportError: libcudnn.so.9: cannot open shared object file: No such file")
            .starts_with("h1 lacks the library libcudnn.so.9;"));
  CHECK(hint("RuntimeError: CUDA error: uncorrectable ECC error encountered")
            .starts_with("the memory of cuda1 of h1 has an error"));
  CHECK(hint("RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution")
            .starts_with("an NVLink of cuda1 of h1"));
  CHECK(hint("RuntimeError: CUDA error: unspecified launch failure")
            .starts_with("a kernel failed on cuda1"));
  CHECK(hint("RuntimeError: CUDA error: an illegal memory access was encountered")
            .ends_with("CUDA_LAUNCH_BLOCKING=1 to get the true line"));
  CHECK(hint("RuntimeError: CUDA error: too many resources requested for launch")
            .starts_with("a kernel asked for more"));
  CHECK(hint("EOFError: EOF when reading a line").ends_with("--stdin 0"));
  CHECK(hint("bdb.BdbQuit").ends_with("--stdin 0"));
  CHECK(hint("ModuleNotFoundError: No module named 'platoon'").find("pip install .") !=
        std::string::npos);

  const Roster killed{.names = {"h1"},
                      .hosts = {{.workers = 1}},
                      .processes = {{.status = ExitStatus{.signal = SIGKILL}}}};
  CHECK(hints_for(killed, killed.worker(0), "W libcudart.so.11: cannot open shared object file")
            .size() == 1);
}

// A fixture: rank 0 of two has exited with code 1, on a host with an empty /dev/shm of 8 GiB.
struct FailedRank {
  std::string hint(const std::string& output) const {
    return join(hints_for(roster, process, output), "|");
  }
  std::string hint_of_error(const std::string& message) const {
    return hint(traceback("<module>", message));
  }

  Roster roster{.names = {"h1"},
                .hosts = {{.workers = 2}},
                .processes = {{.device = "cuda1",
                               .device_index = 1,
                               .status = ExitStatus{.code = 1},
                               .ended_in = {.shm_size = std::uint64_t{8} << 30}},
                              {.id = ProcessId{1}, .status = ExitStatus{}}}};
  Roster::Process& process = roster.processes[ProcessId{0}];
};

TEST_CASE_FIXTURE(FailedRank, "words that only resemble a known cause get no hint") {
  for (const char* message :
       {"ValueError: '/dev/shm/data' has no samples", "FileNotFoundError: /dev/shm/x is missing",
        "ClientError: 429 RESOURCE_EXHAUSTED, too many requests",
        "ImportError: libgomp.so.1: cannot allocate memory in static TLS block",
        "OSError: libx.so: cannot open shared object file: Too many open files",
        "OSError: inotify_add_watch: No space left on device",
        "URLError: <urlopen error [Errno 111] Connection refused>",
        "    except MemoryError:\nKeyError: 1"}) {
    CHECK_MESSAGE(hint_of_error(message).empty(), std::string(message));
  }
  CHECK(hint("12:00: W loader.cc] libcudart.so.11: cannot open shared object file: No such file\n")
            .empty());
  CHECK(hint("UserWarning: No module named 'apex'\nbad config\n").empty());
  CHECK(hint("No module named 'apex'\nstep 1\nstep 2\nstep 3\n").empty());
  process.status = ExitStatus{.signal = SIGSEGV};
  CHECK(hint("CUDA out of memory, so trying a smaller batch\n").empty());
}

TEST_CASE_FIXTURE(FailedRank, "a hint names the remedy that fits") {
  const std::pair<const char*, const char*> cases[] = {
      {"OutOfMemoryError: XPU out of memory. GPU 1 has a total capacity", "cuda1 of h1 is out of"},
      {"OutOfMemoryError: CUDA out of memory. GPU 0 has a total capacity", "own GPU is device 1"},
      {"OSError: [Errno 122] Disk quota exceeded", "see `quota`"},
      {"OSError: [Errno 28] No space left on device: '/dev/shm/x'", "/dev/shm on h1"},
      {"ModuleNotFoundError: No module named 'torch._six'", "finds torch, but no _six"},
      {"OSError: libcuda.so.1: cannot open shared object file: No such file", "NVIDIA's driver"},
      {"OSError: ./ops.so: cannot open shared object file: No such file",
       "lacks the file ./ops.so"},
      {"ModuleNotFoundError: No module named 'x'\nsync 1\nsync 2\nsync 3", "lacks the module x"}};
  for (const auto& [message, words] : cases) {
    const std::string found = hint(std::string(message) + "\n");
    CHECK_MESSAGE(found.find(words) != std::string::npos, found);
  }
  roster.input_rank = 0;
  CHECK(hint_of_error("bdb.BdbQuit").empty());
}

TEST_CASE_FIXTURE(FailedRank, "the host's state is blamed only for an end that it can cause") {
  process.ended_in.out_of_memory = true;
  CHECK(hint_of_error("ValueError: bad shape").empty());
  CHECK(hint_of_error("RuntimeError: DataLoader worker is killed by signal: Killed.")
            .starts_with("out of memory"));
  process.ended_in = {.shm_used = 100, .shm_size = 100};
  CHECK(hint_of_error("OSError: No space left on device: '/data/x'").starts_with("a disk of h1"));
  process.status = ExitStatus{.signal = SIGBUS};
  process.ended_in = {.shm_size = 64 << 20};
  CHECK(hint("").starts_with("/dev/shm on h1 is 0% full"));
  process.ended_in = {.shm_size = std::uint64_t{8} << 30};
  CHECK(hint("").empty());
}

TEST_CASE_FIXTURE(FailedRank, "what was printed long before the end is not quoted") {
  const Clock::time_point start;
  OutputTail output(4096);
  OutputTail error(4096);
  error.append("warning\n", start);
  const auto quoted = [&](ExitStatus status, Clock::duration end) {
    process.status = status;
    process.ended_at = start + end;
    return final_output_of(output, error, process).text;
  };
  CHECK(quoted({.code = 1}, 30s) == "warning\n");
  CHECK(quoted({.code = 1}, 1h).empty());
  CHECK(quoted({.signal = SIGSEGV}, 30s).empty());
  CHECK(quoted({.code = 128 + SIGKILL}, 3s).empty());
  output.append("step\n", start + 3s);
  CHECK(quoted({.signal = SIGKILL}, 3s) == "step\n");
}

TEST_CASE("a tail keeps the last bytes, and when each came") {
  const Clock::time_point start;
  OutputTail tail(6);
  tail.append("0123456789", start + 1s);
  tail.append("ab", start + 2s);
  CHECK(tail.text() == "6789ab");
  CHECK(tail.arrival_of(3) == start + 1s);
  CHECK(tail.arrival_of(4) == start + 2s);
  for (int second = 3; second <= 1000; ++second) tail.append("x", start + second * 1s);
  CHECK(tail.arrival_of(0) == start + 995s);
}

TEST_CASE("a spinner that follows an error does not change when that came") {
  const Clock::time_point start;
  OutputTail tail(4096);
  tail.append("warning\n", start);
  tail.append("error: bad\n", start + 1h);
  for (int turn = 1; turn <= 1000; ++turn) tail.append("\r/", start + 1h + turn * 10ms);
  CHECK(tail.arrival_of(8) == start + 1h);
}

TEST_CASE("the final output is that of the end, on whichever stream") {
  const Clock::time_point start;
  const std::string fatal = traceback("<module>", "KeyError: 1");
  OutputTail output(4096);
  OutputTail error(4096);
  const auto heard = [&] {
    const FinalOutput found = final_output_of(output, error);
    return std::string(found.is_standard_error ? "err" : "out") + (found.symptom ? "! " : " ") +
           std::string(found.text);
  };
  CHECK(heard() == "err ");
  SUBCASE("a warning is soon overtaken") {
    error.append("warning", start);
    output.append("step 1,", start + 1s);
    CHECK(heard() == "err warning");
    output.append("error: none", start + 10s);
    CHECK(heard() == "out step 1,error: none");
  }
  SUBCASE("an error stands until it has been outlived") {
    error.append(fatal, start);
    output.append("step", start + 50s);
    CHECK(heard() == "err! " + fatal);
    output.append("s", start + 1h);
    CHECK(heard() == "out steps");
    error.append("error: no data", start + 2h);
    CHECK(heard() == "err! error: no data");
  }
  SUBCASE("a traceback counts on standard output too") {
    output.append(fatal, start);
    error.append("bye", start + 1s);
    CHECK(heard() == "out! " + fatal);
  }
}

}  // namespace
}  // namespace platoon::launcher
