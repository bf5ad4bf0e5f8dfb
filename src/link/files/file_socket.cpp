#include "link/files/file_socket.hpp"

#include <unistd.h>
#include <zstd.h>

#include <memory>

namespace platoon::link {
namespace {

// The manifest of a few million files.
constexpr std::uint32_t kMaxPayloadBytes = 1U << 30;
constexpr std::size_t kMaxPieceBytes = std::size_t{1} << 20;

std::string_view decompress(std::string_view frame) {
  thread_local const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  thread_local std::string buffer(kMaxPieceBytes, '\0');
  const std::size_t size =
      ZSTD_decompressDCtx(context.get(), buffer.data(), buffer.size(), frame.data(), frame.size());
  if (ZSTD_isError(size) != 0) throw wire::Malformed("a piece of a file is damaged");
  return {buffer.data(), size};
}

}  // namespace

bool FileSocket::write_frame(Tag tag, std::string_view payload) {
  const std::string header =
      static_cast<char>(tag) + wire::encode(static_cast<std::uint32_t>(payload.size()));
  return write_all(socket_.get(), header + std::string(payload));
}

void FileSocket::send_frame(Tag tag, std::string_view payload) {
  if (write_frame(tag, payload)) return;
  // The peer may have said why it has left.
  while (true) receive_frame();
}

void FileSocket::send_problem(const Problem& problem) {
  write_frame(Tag::problem, wire::encode(problem));
}

void FileSocket::read_exactly(char* into, std::size_t count) {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(socket_.get(), into + done, count - done));
    if (got <= 0) throw ProblemError(Problem::Code::link_lost, "its link has ended");
    done += got;
  }
}

FileSocket::Tag FileSocket::receive_frame() {
  char header[1 + sizeof(std::uint32_t)];
  read_exactly(header, sizeof header);
  const auto size = wire::decode<std::uint32_t>({header + 1, sizeof header - 1});
  if (size > kMaxPayloadBytes) throw wire::Malformed("a list of files is too long");
  payload_.resize(size);
  read_exactly(payload_.data(), size);
  const auto tag = static_cast<Tag>(header[0]);
  if (tag == Tag::problem) throw ProblemError(wire::decode<Problem>(payload_));
  return tag;
}

const std::string& FileSocket::receive_message() {
  if (receive_frame() != Tag::message) throw wire::Malformed("a file came in place of a message");
  return payload_;
}

void FileSocket::send_content(const std::string& path, const Compress& compress,
                              const std::function<void(std::size_t)>& on_sent) {
  try {
    read_in_pieces(path, [&](std::string_view bytes) {
      compress ? send_frame(Tag::compressed, compress(bytes)) : send_frame(Tag::bytes, bytes);
      if (on_sent) on_sent(bytes.size());
    });
  } catch (const std::system_error& error) {
    const bool is_gone = error.code() == std::errc::no_such_file_or_directory;
    return send_frame(is_gone ? Tag::vanished : Tag::unread, error.what());
  }
  send_frame(Tag::end, "");
}

void FileSocket::receive_content(const TakeBytes& take) {
  for (Tag tag{}; (tag = receive_frame()) != Tag::end;) {
    if (tag == Tag::unread || tag == Tag::vanished)
      throw UnreadFile(payload_, tag == Tag::vanished);
    if (tag != Tag::bytes && tag != Tag::compressed)
      throw wire::Malformed("a message came in place of a file");
    take(tag == Tag::bytes ? payload_ : decompress(payload_));
  }
}

}  // namespace platoon::link
