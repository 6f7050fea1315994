// Each way to send: it returns when all is sent, and fails as the kernel would.
#include <sys/uio.h>

#include <csignal>

#include "../harness/descriptors.h"

CASE(send_completes_in_each_spelling) {
  Pair p = unix_pair();
  std::string data = pattern(1 << 20);
  Task writer([&] {
    iovec parts[] = {{&data[0], 3}, {&data[3], data.size() - 3}};
    const msghdr message{nullptr, 0, parts, 2, nullptr, 0, 0};
    EXPECT_EQ(send(p.near, data.data(), data.size(), MSG_NOSIGNAL), data.size());
    EXPECT_EQ(sendto(p.near, data.data(), data.size(), 0, nullptr, 0), data.size());
    EXPECT_EQ(sendmsg(p.near, &message, MSG_MORE), data.size());
  });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(drain(p.far, data.size()), data);
}

CASE(send_without_waiting_returns_a_part) {
  Pair p = unix_pair();
  const std::string data = pattern(4 << 20);
  EXPECT_BELOW(MUST(send(p.near, data.data(), data.size(), MSG_DONTWAIT)), data.size());
  EXPECT_ERRNO(send(p.near, data.data(), data.size(), MSG_DONTWAIT), EAGAIN);
  set_nonblocking(p.far, true);
  EXPECT_BELOW(MUST(write(p.far, data.data(), data.size())), data.size());
}

CASE(send_passes_a_descriptor_once) {
  Pair p = unix_pair();
  constexpr size_t kSize = 1 << 20;
  Task writer([&] { put_with_fd(p.near, pattern(kSize), p.near); });
  std::string data(kSize, 0);
  int passed = 0;
  for (size_t have = 0; have < kSize;) {
    alignas(cmsghdr) char control[64];
    iovec part{data.data(), kSize};
    msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
    have += MUST(recvmsg(p.far, &message, 0));
    passed += message.msg_controllen > 0;
  }
  EXPECT_EQ(passed, 1);
}

// Each of the three calls has its own ending, and only the last raises the signal.
CASE(send_after_a_reset) {
  static std::atomic<int> broken_pipes;
  signal(SIGPIPE, [](int) { ++broken_pipes; });
  Pair p = tcp_pair();
  const std::string data = pattern(16 << 20);
  Task writer([&] {
    EXPECT_BELOW(MUST(write(p.near, data.data(), data.size())), data.size());
    EXPECT_ERRNO(write(p.near, "x", 1), ECONNRESET);
    EXPECT_EQ(broken_pipes.load(), 0);
    EXPECT_ERRNO(write(p.near, "x", 1), EPIPE);
    EXPECT_EQ(broken_pipes.load(), 1);
  });
  poll_one(p.far, POLLIN);
  reset(p.far);
}

CASE(send_ends_when_either_end_is_shut_down) {
  for (const bool is_own_end : {true, false}) {
    Pair p = unix_pair();
    fill(p.near);
    Task writer([&] { EXPECT_ERRNO(write(p.near, "x", 1), EPIPE); });
    MUST(is_own_end ? shutdown(p.near, SHUT_WR) : shutdown(p.far, SHUT_RD));
  }
}

#ifndef THREADS_ONLY
// These writes never have to wait, so the writer is suspended only to make way.
API_CASE(send_never_goes_on_with_the_next_owner_of_its_number) {
  const Pair p = udp_pair(), heir = udp_pair();
  bool is_replaced = false;
  start_coroutine([&] { nap(1), MUST(dup2(heir.near, p.near)), is_replaced = true; });
  stCoRoutine_t* const writer = start_coroutine([&] {
    while (!is_replaced && write(p.near, "x", 1) == 1) continue;
    EXPECT_EQ(errno, EBADF);
  });
  run_loop_until([&] { return co_has_ended(writer); });
  EXPECT_EQ(poll_one(heir.far, POLLIN, 10), 0);
}
#endif

// The sender polls as writable, since it is the receiver that has no room.
CASE(send_to_a_full_unix_datagram_socket) {
  const int receiver = bound_socket(AF_UNIX, SOCK_DGRAM),
            sender = bound_socket(AF_UNIX, SOCK_DGRAM);
  Address to = address_of(receiver);
  int queued = 0;
  while (sendto(sender, "x", 1, MSG_DONTWAIT, to.get(), to.size) == 1) ++queued;
  Task writer([&] { EXPECT_EQ(sendto(sender, "y", 1, 0, to.get(), to.size), 1); });
  nap(20);
  EXPECT_EQ(writer.done(), false);
  while (queued--) EXPECT_EQ(get(receiver), "x");
  EXPECT_EQ(get(receiver), "y");
}

CASE(send_many_completes_each_message) {
  for (const auto& [type, size] : {std::pair{SOCK_STREAM, 300'000}, {SOCK_DGRAM, 50'000}}) {
    const Pair p = socket_pair(type);
    std::string data = pattern(size);
    Task writer([&] {
      iovec part{data.data(), data.size()};
      std::vector<mmsghdr> messages(12, {{nullptr, 0, &part, 1, nullptr, 0, 0}, 0});
      EXPECT_EQ(sendmmsg(p.near, messages.data(), 12, 0), 12);
      for (const mmsghdr& message : messages) EXPECT_EQ(message.msg_len, data.size());
    });
    for (int i = 0; i < 12; ++i) EXPECT_EQ(drain(p.far, data.size()), data);
  }
}

CASE(send_refuses_bad_arguments_at_once) {
  const std::string data = pattern(70'000);
  EXPECT_ERRNO(write(udp_pair().near, data.data(), data.size()), EMSGSIZE);
  EXPECT_ERRNO(write(pipe_pair().near, "x", 1), EBADF);
  EXPECT_ERRNO(send(pipe_pair().far, "x", 1, 0), ENOTSOCK);
  EXPECT_ERRNO(write(bound_socket(AF_INET, SOCK_DGRAM), "x", 1), EDESTADDRREQ);
}

// Where the system has switched it off, the call fails in the same way for both.
CASE(send_with_fast_open_connects_first) {
  const int listener = listening_socket(), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  Address to = address_of(listener);
  const long sent = sendto(fd, "hi", 2, MSG_FASTOPEN, to.get(), to.size);
  if (sent == -1 && errno == EOPNOTSUPP) return;
  EXPECT_EQ(sent, 2);
  EXPECT_EQ(get(MUST(accept(listener, nullptr, nullptr))), "hi");
}
