// Blocking socket calls: they wait as long as the kernel would, and no longer.
#include <sys/uio.h>

#include "../harness/descriptors.h"

// Without SO_RCVTIMEO there is no timeout at all.
CASE(socket_read_outlasts_one_second) { expect_read_waits(tcp_pair(), 1300); }

// The timeout ends one read and leaves the socket usable.
CASE(socket_receive_timeout_expires) {
  Pair p = tcp_pair();
  set_timeout(p.near, SO_RCVTIMEO, 100);
  Stopwatch clock;
  EXPECT_EQ(get(p.near), error_text(EAGAIN));
  EXPECT_AT_LEAST(clock.ms(), 100 - kTickMs);
  EXPECT_BELOW(clock.ms(), kPromptMs);
  put(p.far, "late");
  EXPECT_EQ(get(p.near), "late");
}

// An accepted socket starts with its listener's timeout, and other tasks run meanwhile.
CASE(socket_timeout_is_inherited_through_accept) {
  const int listener = listening_socket();
  set_timeout(listener, SO_RCVTIMEO, 700);
  Pair p = connected_pair(listener);
  Stopwatch clock;
  Task reader([&] {
    EXPECT_EQ(get(p.far), error_text(EAGAIN));
    EXPECT_AT_LEAST(clock.ms(), 700 - kTickMs);
  });
  EXPECT_EQ(reader.done(), false);
}

// A timed-out write reports what it sent, or EAGAIN if that was nothing.
CASE(socket_send_timeout_returns_partial_count) {
  Pair p = unix_pair();
  set_timeout(p.near, SO_SNDTIMEO, 100);
  const std::string data = pattern(4 << 20);
  Stopwatch clock;
  const int sent = MUST(write(p.near, data.data(), data.size()));
  EXPECT_BELOW(sent, data.size());
  EXPECT_AT_LEAST(clock.ms(), 100 - kTickMs);
  EXPECT_ERRNO(write(p.near, data.data(), data.size()), EAGAIN);
  MUST(close(p.near));
  EXPECT_EQ(drain(p.far, data.size()), data.substr(0, sent));
}

// MSG_PEEK waits without consuming; MSG_WAITALL then gathers the pieces.
CASE(socket_peek_then_waitall) {
  Pair p = tcp_pair();
  Task reader([&] {
    EXPECT_EQ(get(p.near, 2, MSG_PEEK), "ab");
    EXPECT_EQ(get(p.near, 6, MSG_WAITALL), "abcdef");
  });
  for (const char* piece : {"ab", "cd", "efgh"}) put(p.far, piece), nap(20);
}

// The flag makes this one call non-blocking, and only this one.
CASE(socket_recv_dontwait_does_not_wait) {
  Pair p = tcp_pair();
  Stopwatch clock;
  EXPECT_EQ(get(p.near, 16, MSG_DONTWAIT), error_text(EAGAIN));
  EXPECT_BELOW(clock.ms(), kPromptMs);
  expect_read_waits(p);
}

CASE(socket_large_write_completes) {
  Pair p = tcp_pair();
  const std::string data = pattern(12 << 20);
  Task writer([&] { put(p.near, data); });
  EXPECT_EQ(drain(p.far, data.size()), data);
}

// A partial writev resumes in the middle of a segment and leaves the array alone.
CASE(socket_writev_and_readv_wait) {
  Pair p = unix_pair();
  std::string data = pattern(2 << 20);
  Task client([&] {
    iovec out[] = {{&data[0], 700001}, {nullptr, 0}, {&data[700001], data.size() - 700001}};
    EXPECT_EQ(writev(p.near, out, 3), data.size());
    EXPECT_EQ(out[0].iov_len, 700001);
    char head[2], tail[8];
    iovec in[] = {{head, sizeof head}, {tail, sizeof tail}};
    EXPECT_EQ(readv(p.near, in, 2), 5);
    EXPECT_EQ(std::string(head, 2) + "|" + std::string(tail, 3), "re|ply");
  });
  EXPECT_EQ(drain(p.far, data.size()), data);
  nap(20);
  put(p.far, "reply");
}

// One wake-up carries both; no further edge will announce the end of file.
CASE(socket_data_and_fin_arrive_together) {
  Pair p = tcp_pair();
  Task reader([&] {
    EXPECT_EQ(get(p.near), "last");
    EXPECT_EQ(get(p.near), "");
    EXPECT_EQ(get(p.near), "");
  });
  put(p.far, "last");
  MUST(shutdown(p.far, SHUT_WR));
}

// A read stops after a passed descriptor, so a short read does not mean "drained".
CASE(socket_short_read_at_passed_fd) {
  Pair p = unix_pair();
  const int file = temp_file("passed");
  Task reader([&] {
    char data[64];
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    iovec part{data, sizeof data};
    msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
    EXPECT_EQ(recvmsg(p.near, &message, 0), 2);
    EXPECT_EQ(message.msg_controllen, sizeof control);
    int received;
    memcpy(&received, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof received);
    EXPECT_EQ(get(received), "passed");
    EXPECT_EQ(get(p.near), "cd");
  });
  put_with_fd(p.far, "ab", file);
  put(p.far, "cd");
}

// Every datagram read is short, and an empty one is neither EOF nor the last.
CASE(socket_datagram_burst_with_empty_datagrams) {
  Pair p = udp_pair();
  constexpr int kCount = 40;
  Task reader([&] {
    for (int i = 1; i <= kCount; ++i) EXPECT_EQ(get(p.near), pattern(i % 5));
  });
  for (int i = 1; i <= kCount; ++i) EXPECT_EQ(send(p.far, "abcd", i % 5, 0), i % 5);
}

// accept() waits for a client, and hands back a socket that waits in turn.
CASE(socket_accept_waits_for_client) {
  const int listener = listening_socket();
  int accepted = -1;
  Task server([&] { accepted = MUST(accept(listener, nullptr, nullptr)); });
  const int client = dial(listener);
  server.join();
  expect_read_waits({accepted, client});
}

// The port is bound but not listening, so nobody else can be behind it.
CASE(socket_connect_reports_refusal) {
  const int closed_port = bound_socket(AF_INET, SOCK_STREAM);
  const int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  EXPECT_ERRNO(connect_to(fd, closed_port), ECONNREFUSED);
}

// A non-blocking attempt would fail with EAGAIN, and there is no event to wait for.
CASE(socket_unix_connect_waits_for_backlog) {
  const int listener = listening_socket(AF_UNIX, 0);
  dial(listener);
  Task client([&] { put(dial(listener), "queued"); });
  nap(50);
  EXPECT_EQ(client.done(), false);
  MUST(accept(listener, nullptr, nullptr));
  client.join();
  EXPECT_EQ(get(MUST(accept(listener, nullptr, nullptr))), "queued");
}
