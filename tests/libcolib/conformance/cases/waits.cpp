// Other calls that block: each suspends only the task that makes it.
#include <netdb.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "../harness/descriptors.h"

// Only the ready descriptor stays in the set.
CASE(wait_in_select) {
  Pair idle = socket_pair(), active = socket_pair();
  Task waiter([&] {
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(idle.near, &readable);
    FD_SET(active.near, &readable);
    timeval limit{1, 500000};
    EXPECT_EQ(select(FD_SETSIZE, &readable, nullptr, nullptr, &limit), 1);
    EXPECT_EQ(FD_ISSET(idle.near, &readable), false);
    EXPECT_EQ(FD_ISSET(active.near, &readable), true);
  });
  put(active.far, "x");
}

// A program's own epoll set keeps working, level-triggered as it asked.
CASE(wait_in_epoll_wait) {
  Pair p = socket_pair();
  const int epoll = MUST(epoll_create1(0));
  epoll_event interest{EPOLLIN, {}};
  interest.data.u64 = 42;
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, p.near, &interest));
  Task waiter([&] {
    for (int i = 0; i < 2; ++i) {
      epoll_event event{};
      EXPECT_EQ(epoll_wait(epoll, &event, 1, 1500), 1);
      EXPECT_EQ(event.data.u64, 42);
    }
  });
  put(p.far, "x");
}

// Any one of the three calls, run back to back, would need 1.5 s.
CASE(wait_in_sleep_family_overlaps) {
  const timespec span{0, 250'000'000};
  const std::function<int()> sleeps[] = {
      [&] { return usleep(250'000); },
      [&] { return nanosleep(&span, nullptr); },
      [&] { return clock_nanosleep(CLOCK_MONOTONIC, 0, &span, nullptr); },
  };
  for (const auto& sleep_once : sleeps) {
    Stopwatch total;
    std::list<Task> sleepers;
    for (int i = 0; i < 6; ++i)
      sleepers.emplace_back([&] {
        Stopwatch clock;
        EXPECT_EQ(sleep_once(), 0);
        EXPECT_AT_LEAST(clock.us(), 250'000);
      });
    sleepers.clear();
    EXPECT_BELOW(total.ms(), 1400);
  }
}

// The writer's close arrives as a bare hang-up, without any "readable" event.
CASE(wait_on_pipe_for_data_then_eof) {
  Pair p = pipe_pair();
  expect_read_waits(p);
  Task reader([&] { EXPECT_EQ(get(p.near), ""); });
  MUST(close(p.far));
}

CASE(wait_on_eventfd) {
  const int fd = MUST(eventfd(0, 0));
  Task reader([&] {
    uint64_t count = 0;
    EXPECT_EQ(read(fd, &count, sizeof count), 8);
    EXPECT_EQ(count, 5);
  });
  const uint64_t five = 5;
  EXPECT_EQ(write(fd, &five, sizeof five), 8);
}

// The child ends only when another task gets to signal it.
CASE(wait_in_waitpid) {
  const pid_t child = MUST(fork());
  if (child == 0) without_hooks([] { alarm(10), pause(), _exit(0); });
  Task parent([&] {
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(WTERMSIG(status), SIGKILL);
  });
  MUST(kill(child, SIGKILL));
}

// sendfile() may send less than asked, but on a blocking socket never says EAGAIN.
CASE(wait_in_sendfile) {
  Pair p = unix_pair();
  const std::string data = pattern(2 << 20);
  const int file = temp_file(data);
  Task sender([&] {
    for (off_t offset = 0; offset < static_cast<off_t>(data.size());)
      EXPECT_AT_LEAST(sendfile(p.near, file, &offset, data.size() - offset), 1);
  });
  EXPECT_EQ(drain(p.far, data.size()), data);
}

// Concurrent lookups each get their own answer.
CASE(wait_in_getaddrinfo_for_localhost) {
  std::list<Task> lookups;
  for (int i = 0; i < 4; ++i)
    lookups.emplace_back([port = 8000 + i] {
      addrinfo hints{}, *found = nullptr;
      hints.ai_family = AF_INET;
      hints.ai_socktype = SOCK_STREAM;
      EXPECT_EQ(getaddrinfo("localhost", std::to_string(port).c_str(), &hints, &found), 0);
      const auto* address = reinterpret_cast<sockaddr_in*>(found->ai_addr);
      EXPECT_EQ(ntohl(address->sin_addr.s_addr), INADDR_LOOPBACK);
      EXPECT_EQ(ntohs(address->sin_port), port);
      freeaddrinfo(found);
    });
}
