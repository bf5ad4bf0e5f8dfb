#include "agent/snapshots/copy_service.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <optional>
#include <thread>

#include "agent/snapshots/private_copy.hpp"
#include "agent/snapshots/redirection.hpp"

namespace platoon::agent {

struct CopyService::State {
  link::CopyOpened open(const link::OpenCopy& request) {
    digest = request.snapshot.digest;
    store.emplace(request.environment);
    std::string file = store->find(digest);
    if (file.empty()) {
      // Of the runs that reach a host or a shared folder together, one gets the file for all.
      delivery_lock = Fd(::open(lock_path().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
      lock_file(delivery_lock, LOCK_EX);
      file = store->find(digest);
      if (file.empty()) {
        draft.emplace(store->received());
        return {};
      }
      end_delivery();
    }
    copy.emplace(*store, file, request.snapshot, request.name,
                 expand_home(request.snapshot.host_project, request.environment));
    copy->open();
    // While the job runs, so that no GPU waits for it.
    std::thread(remove_unwanted_copies, *store, digest).detach();
    return {copy->folder()};
  }

  link::PieceStored store_piece(const std::string& bytes) {
    draft.value().append(bytes);
    if (!bytes.empty()) return {};
    if (draft->digest() != digest) {
      throw ProblemError(
          Problem::Code::sync_failed, "the launcher's file of the snapshot is damaged",
          "remove " + digest +
              " from ~/.local/state/platoon/snapshots/taken, and submit the job anew");
    }
    draft->commit();
    end_delivery();
    return {};
  }

  link::CopyClosed close(bool may_be_shared) {
    link::CopyClosed closed = copy.value().close(may_be_shared);
    copy.reset();
    if (store.value().remove_old()) close_abandoned_copies(*store);
    return closed;
  }

  std::filesystem::path lock_path() const { return store.value().received() / (digest + ".lock"); }

  void end_delivery() {
    draft.reset();
    ::unlink(lock_path().c_str());
    delivery_lock.close();
  }

  std::string digest;
  std::optional<link::SnapshotStore> store;
  Fd delivery_lock;
  std::optional<link::SnapshotDraft> draft;
  std::optional<PrivateCopy> copy;
};

CopyService::CopyService(EventLoop& loop) : mailbox_(loop), state_(std::make_shared<State>()) {}

void CopyService::serve(const link::OpenCopy& request, const OnReply& reply) {
  in_thread([request](State& state) { return state.open(request); }, reply);
}

void CopyService::serve(const link::StoreSnapshotPiece& piece, const OnReply& reply) {
  in_thread([piece](State& state) { return state.store_piece(piece.bytes); }, reply);
}

void CopyService::serve(const link::CloseCopy& request, const OnReply& reply) {
  in_thread([request](State& state) { return state.close(request.may_be_shared); }, reply);
}

void CopyService::redirect(link::Prepare& job) const {
  if (state_ && state_->copy) redirect_into(*state_->copy, job);
}

// The agent may exit while the thread works. No step leaves a half-made file under its final name.
void CopyService::in_thread(std::function<link::Reply::Body(State&)> work, const OnReply& reply) {
  if (!state_) throw std::runtime_error("asked about the snapshot before its last answer");
  std::thread([this, state = std::move(state_), work = std::move(work), reply,
               post = mailbox_.sender()]() mutable {
    link::Reply::Body body;
    try {
      body = work(*state);
    } catch (const ProblemError& error) {
      body = error.problem;
    } catch (const std::exception& error) {
      body =
          Problem{Problem::Code::sync_failed, error.what(),
                  "make room there, name another folder in XDG_STATE_HOME, or use --no-snapshot"};
    }
    if (std::holds_alternative<Problem>(body)) state = std::make_shared<State>();
    post([this, state, reply, body] {
      state_ = state;
      reply(body);
    });
  }).detach();
}

}  // namespace platoon::agent
