// Making descriptors, and moving data through them.
#pragma once

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "tasks.h"

// `near` is the end under test (the read end of a pipe); `far` is its peer.
struct Pair {
  int near, far;
};

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

inline Address address_of(int fd) {
  Address address;
  MUST(getsockname(fd, address.get(), &address.size));
  return address;
}

// Binds to an ephemeral loopback port, or to a name in the case's own directory.
inline int bound_socket(int family, int type) {
  static std::atomic<int> serial;
  const int fd = MUST(socket(family, type, 0));
  auto bind_to = [fd](auto address) {
    MUST(bind(fd, reinterpret_cast<sockaddr*>(&address), sizeof address));
  };
  if (family == AF_INET) bind_to(sockaddr_in{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}});
  if (family == AF_INET6) bind_to(sockaddr_in6{AF_INET6, 0, 0, in6addr_loopback, 0});
  if (family == AF_UNIX) {
    sockaddr_un address{AF_UNIX, {}};
    snprintf(address.sun_path, sizeof address.sun_path, "socket%d", serial++);
    bind_to(address);
  }
  return fd;
}

inline int listening_socket(int family = AF_INET, int backlog = 16) {
  const int fd = bound_socket(family, SOCK_STREAM);
  MUST(listen(fd, backlog));
  return fd;
}

// Connects `fd` to whatever address `target` is bound to.
inline int connect_to(int fd, int target) {
  Address address = address_of(target);
  return connect(fd, address.get(), address.size);
}

inline int dial(int listener) {
  const int fd = MUST(socket(address_of(listener).storage.ss_family, SOCK_STREAM, 0));
  MUST(connect_to(fd, listener));
  return fd;
}

// Polls one descriptor and returns its revents, which is 0 after a timeout.
inline int poll_one(int fd, short events, int timeout_ms = -1) {
  pollfd entry{fd, events, 0};
  const int ready_count = poll(&entry, 1, timeout_ms);
  EXPECT_EQ(ready_count, entry.revents ? 1 : 0);
  return entry.revents;
}

// A stream whose near end comes from socket() and connect(), the far one from accept().
inline Pair connected_pair(int listener) {
  const int near = dial(listener), on = 1;
  poll_one(listener, POLLIN);
  const int far = MUST(accept(listener, nullptr, nullptr));
  setsockopt(far, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // Does nothing to unix sockets.
  return {near, far};
}
inline Pair tcp_pair() { return connected_pair(listening_socket(AF_INET)); }
inline Pair unix_pair() { return connected_pair(listening_socket(AF_UNIX)); }

inline Pair udp_pair(int family = AF_INET) {
  const Pair p{bound_socket(family, SOCK_DGRAM), bound_socket(family, SOCK_DGRAM)};
  MUST(connect_to(p.near, p.far));
  MUST(connect_to(p.far, p.near));
  return p;
}

inline Pair socket_pair(int type = SOCK_STREAM) {
  int fds[2];
  MUST(socketpair(AF_UNIX, type, 0, fds));
  return {fds[0], fds[1]};
}

inline Pair pipe_pair() {
  int fds[2];
  MUST(pipe(fds));
  return {fds[0], fds[1]};
}

inline void set_nonblocking(int fd, bool on) {
  const int flags = MUST(fcntl(fd, F_GETFL));
  MUST(fcntl(fd, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK));
}

inline void set_timeout(int fd, int option, int ms) {
  const timeval value{ms / 1000, ms % 1000 * 1000};
  MUST(setsockopt(fd, SOL_SOCKET, option, &value, sizeof value));
}

// Moves a descriptor to the given number, raising the soft limit if need be.
inline int renumber(int fd, int number) {
  rlimit limit;
  MUST(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = std::max<rlim_t>(limit.rlim_cur, number + 1);
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  MUST(dup2(fd, number));
  MUST(close(fd));
  return number;
}

// ---- Data ----

inline std::string pattern(size_t size) {
  std::string data(size, 0);
  for (size_t i = 0; i < size; ++i) data[i] = static_cast<char>('a' + i % 23);
  return data;
}

// One write() that has to take everything.
inline void put(int fd, const std::string& data) {
  EXPECT_EQ(write(fd, data.data(), data.size()), data.size());
}

// One read(), or one recv() when given flags. A failure comes back as its error_text().
inline std::string get(int fd, size_t size = 256, int flags = 0) {
  std::string data(size, 0);
  const ssize_t n = flags ? recv(fd, data.data(), size, flags) : read(fd, data.data(), size);
  return n < 0 ? error_text(errno) : data.substr(0, n);
}

// Collects `size` bytes, or fewer at end of file. It polls before each read, so
// it works even on a descriptor whose reads the runtime does not take over.
inline std::string drain(int fd, size_t size) {
  std::string data(size, 0);
  size_t have = 0;
  for (int n = 1; n > 0 && have < size; have += n) {
    poll_one(fd, POLLIN);
    n = MUST(read(fd, &data[have], size - have));
  }
  return data.substr(0, have);
}

// Writes until the descriptor takes no more, and returns the byte count.
inline size_t fill(int fd) {
  const std::string block = pattern(4096);
  size_t total = 0;
  set_nonblocking(fd, true);
  for (ssize_t n; (n = write(fd, block.data(), block.size())) > 0;) total += n;
  set_nonblocking(fd, false);
  return total;
}

inline int temp_file(const std::string& content) {
  char name[] = "fileXXXXXX";
  const int fd = MUST(mkstemp(name));
  put(fd, content);
  MUST(lseek(fd, 0, SEEK_SET));
  return fd;
}

// Sends `data` with `passed_fd` attached as SCM_RIGHTS.
inline void put_with_fd(int fd, std::string data, int passed_fd) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  iovec part{data.data(), data.size()};
  msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof(int));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(header), &passed_fd, sizeof(int));
  EXPECT_EQ(sendmsg(fd, &message, 0), data.size());
}

// A read on the near end suspends only its own task, until the far end writes.
inline void expect_read_waits(Pair p, int silence_ms = 0) {
  Task reader([&] { EXPECT_EQ(get(p.near), "ping"); });
  nap(silence_ms);
  put(p.far, "ping");
}

inline Pair fifo_pair() {
  unlink("fifo");
  MUST(mkfifo("fifo", 0600));
  const int reader = MUST(open("fifo", O_RDONLY | O_NONBLOCK));
  set_nonblocking(reader, false);
  EXPECT_EQ(get(reader), "");  // It has never had a writer.
  return {reader, MUST(open("fifo", O_WRONLY))};
}

// Waits on the near end a few times in a row, briefly.
inline Pair busy(Pair p) {
  for (int i = 0; i < 5; ++i) expect_read_waits(p);
  return p;
}

// Closes a TCP socket so that its peer is reset.
inline void reset(int fd) {
  const linger at_once{1, 0};
  MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
  MUST(close(fd));
}

// Hides a size from the compiler, so that a fortified build calls the checking function.
inline size_t opaque(size_t size) {
  volatile size_t hidden = size;
  return hidden;
}
