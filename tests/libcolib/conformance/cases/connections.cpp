// accept() and connect(), over IPv4 and IPv6, and on listeners that others share.
#include <sys/mman.h>
#include <sys/wait.h>

#include "../harness/descriptors.h"

CASE(accept_applies_its_flags_and_names_the_peer) {
  const int listener = listening_socket();
  int client = -1, accepted = -1;
  Address peer;
  Task server([&] {
    accepted = MUST(accept4(listener, peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  });
  client = dial(listener);
  server.join();
  EXPECT_EQ(memcmp(peer.get(), address_of(client).get(), peer.size), 0);
  EXPECT_EQ(fcntl(accepted, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
  EXPECT_EQ(fcntl(accepted, F_GETFD), FD_CLOEXEC);
  EXPECT_EQ(fcntl(listener, F_GETFL) & O_NONBLOCK, 0);
}

CASE(accept_fails_as_the_kernel_does) {
  const int listener = listening_socket();
  EXPECT_ERRNO(accept(bound_socket(AF_INET, SOCK_STREAM), nullptr, nullptr), EINVAL);
  EXPECT_ERRNO(accept(udp_pair().near, nullptr, nullptr), EOPNOTSUPP);
  EXPECT_ERRNO(accept(pipe_pair().near, nullptr, nullptr), ENOTSOCK);
  EXPECT_ERRNO(accept4(listener, nullptr, nullptr, 1), EINVAL);
  set_nonblocking(listener, true);
  EXPECT_ERRNO(accept(listener, nullptr, nullptr), EAGAIN);
  set_nonblocking(listener, false);
  set_timeout(listener, SO_RCVTIMEO, 30);
  EXPECT_ERRNO(accept(listener, nullptr, nullptr), EAGAIN);
  set_timeout(listener, SO_RCVTIMEO, 0);
  Task server([&] { EXPECT_ERRNO(accept(listener, nullptr, nullptr), EINVAL); });
  MUST(shutdown(listener, SHUT_RD));
}

CASE(accept_gives_each_waiter_one_client) {
  const int listener = listening_socket();
  std::list<Task> servers;
  for (int i = 0; i < 4; ++i)
    servers.emplace_back([&] { put(MUST(accept(listener, nullptr, nullptr)), "x"); });
  for (int i = 0; i < 4; ++i) EXPECT_EQ(get(dial(listener)), "x");
}

// Another process is blocked in accept() too, and wins most races, some of them just after this one
// has seen the listener ready. If that stopped this thread, its client would never come again.
CASE(accept_on_a_listener_shared_with_another_process) {
  const int listener = listening_socket();
  const auto serve = [&] {
    for (int fd; (fd = accept(listener, nullptr, nullptr)) >= 0; close(fd)) put(fd, "x");
    EXPECT_EQ(errno, EINVAL);
  };
  const pid_t rival = MUST(fork());
  if (rival == 0) serve(), _exit(0);
  Task server(serve);
  for (int i = 0; i < 500; ++i) {
    const int fd = dial(listener);
    EXPECT_EQ(get(fd), "x");
    reset(fd);
  }
  MUST(shutdown(listener, SHUT_RD));
  int status = -1;
  EXPECT_EQ(waitpid(rival, &status, 0), rival);
  EXPECT_EQ(status, 0);
}

#ifndef THREADS_ONLY
extern "C" int connections_to_steal;  // See rival.c.

API_CASE(accept_loses_the_race_for_a_connection) {
  const int listener = listening_socket();
  stCoRoutine_t* const server =
      start_coroutine([&] { put(MUST(accept(listener, nullptr, nullptr)), "x"); });
  connections_to_steal = 1;
  start_coroutine([&] {
    EXPECT_EQ(get(dial(listener)), "");
    EXPECT_EQ(get(dial(listener)), "x");
  });
  run_loop_until([&] { return co_has_ended(server); });
}
#endif

// The listener's backlog is full, so the handshake gets no answer.
CASE(connect_times_out_and_stays_blocking) {
  const int listener = listening_socket(AF_INET, 0), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  dial(listener), poll_one(listener, POLLIN);
  set_timeout(fd, SO_SNDTIMEO, 200);
  Task client([&] {
    Stopwatch clock;
    EXPECT_ERRNO(connect_to(fd, listener), EINPROGRESS);
    EXPECT_AT_LEAST(clock.ms(), 200 - kTickMs);
    EXPECT_ERRNO(connect_to(fd, listener), EALREADY);
  });
  EXPECT_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
}

CASE(connect_again_after_a_refusal_and_after_success) {
  const int target = bound_socket(AF_INET, SOCK_STREAM), fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
  EXPECT_ERRNO(connect_to(fd, target), ECONNREFUSED);
  MUST(listen(target, 1));
  MUST(connect_to(fd, target));
  EXPECT_ERRNO(connect_to(fd, target), EISCONN);
  EXPECT_ERRNO(connect_to(pipe_pair().near, target), ENOTSOCK);
}

CASE(connect_without_blocking) {
  const int fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  EXPECT_ERRNO(connect_to(fd, listening_socket()), EINPROGRESS);
  EXPECT_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
}

CASE(connect_to_a_full_unix_backlog_times_out) {
  const int listener = listening_socket(AF_UNIX, 0), fd = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
  dial(listener);
  set_timeout(fd, SO_SNDTIMEO, 50);
  EXPECT_ERRNO(connect_to(fd, listener), EAGAIN);
}

// Many containers have no ::1.
CASE(connections_over_ipv6) {
  const sockaddr_in6 loopback{AF_INET6, 0, 0, in6addr_loopback, 0};
  if (bind(socket(AF_INET6, SOCK_DGRAM, 0), reinterpret_cast<const sockaddr*>(&loopback),
           sizeof loopback)) {
    return void(fputs("there is no IPv6 loopback to test\n", stderr));
  }
  const int listener = listening_socket(AF_INET6);
  int accepted = -1;
  Task server([&] { accepted = MUST(accept(listener, nullptr, nullptr)); });
  const int client = dial(listener);
  server.join();
  expect_read_waits({accepted, client});
  expect_read_waits(udp_pair(AF_INET6));
  const int refused = MUST(socket(AF_INET6, SOCK_STREAM, 0));
  EXPECT_ERRNO(connect_to(refused, bound_socket(AF_INET6, SOCK_STREAM)), ECONNREFUSED);
}

CASE(connect_of_a_datagram_socket_does_not_disturb_its_reader) {
  const Pair p = udp_pair();
  std::thread reader([&] {
    for (int i = 0; i < 200; ++i) EXPECT_EQ(get(p.near), "x");
  });
  for (int i = 0; i < 200; ++i) {
    put(p.far, "x");
    for (int again = 0; again < 20; ++again) MUST(connect_to(p.near, p.far));
  }
  reader.join();
}
