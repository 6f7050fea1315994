// The other spellings of poll(), select() and epoll_wait().
#include <sys/epoll.h>
#include <sys/select.h>

#include "../harness/descriptors.h"

extern "C" int __poll(pollfd*, nfds_t, int);

// Each waits until a descriptor is readable, for at most so many milliseconds.
inline std::vector<std::function<int(int, int)>> every_multiplexer() {
  static const auto span = [](int ms) { return timespec{ms / 1000, ms % 1000 * 1'000'000L}; };
  static const auto only = [](int fd) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    return set;
  };
  static const auto epoll_of = [](int fd) {
    epoll_event interest{EPOLLIN, {}};
    const int epoll = MUST(epoll_create1(0));
    return MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest)), epoll;
  };
  static thread_local epoll_event event;
  return {
      [](int fd, int ms) {
        pollfd entries[] = {{fd, POLLIN, 0}};
        return poll(entries, opaque(1), ms);
      },
      [](int fd, int ms) {
        pollfd entry{fd, POLLIN, 0};
        return __poll(&entry, 1, ms);
      },
      [](int fd, int ms) {
        pollfd entries[] = {{fd, POLLIN, 0}};
        const timespec limit = span(ms);
        return ppoll(entries, opaque(1), &limit, nullptr);
      },
      [](int fd, int ms) {
        fd_set set = only(fd);
        timeval limit{0, ms * 1000L};
        const int found = select(fd + 1, &set, nullptr, nullptr, &limit);
        EXPECT_EQ(FD_ISSET(fd, &set), found == 1);
        return found;
      },
      [](int fd, int ms) {
        fd_set set = only(fd);
        const timespec limit = span(ms);
        return pselect(fd + 1, &set, nullptr, nullptr, &limit, nullptr);
      },
      [](int fd, int ms) { return epoll_wait(epoll_of(fd), &event, 1, ms); },
      [](int fd, int ms) { return epoll_pwait(epoll_of(fd), &event, 1, ms, nullptr); },
  };
}

CASE(multiplexers_time_out_and_wake) {
  for (const auto& wait_on : every_multiplexer()) {
    const Pair p = socket_pair();
    EXPECT_EQ(wait_on(p.near, 0), 0);
    Stopwatch clock;
    EXPECT_EQ(wait_on(p.near, 15), 0);
    EXPECT_AT_LEAST(clock.ms(), 15);
    Task waiter([&] { EXPECT_EQ(wait_on(p.near, 3000), 1); });
    put(p.far, "x");
  }
}

CASE(multiplexers_refuse_bad_arguments_at_once) {
  const timespec invalid{0, 2'000'000'000};
  epoll_event event;
  fd_set closed;
  FD_ZERO(&closed);
  const int fd = socket_pair().near;
  FD_SET(fd, &closed), close(fd);
  EXPECT_ERRNO(select(fd + 1, &closed, nullptr, nullptr, nullptr), EBADF);
  EXPECT_ERRNO(select(-1, nullptr, nullptr, nullptr, nullptr), EINVAL);
  EXPECT_ERRNO(ppoll(nullptr, 0, &invalid, nullptr), EINVAL);
  EXPECT_ERRNO(poll(reinterpret_cast<pollfd*>(opaque(0)), 1, -1), EFAULT);
  EXPECT_ERRNO(epoll_wait(pipe_pair().near, &event, 1, -1), EINVAL);
  EXPECT_ERRNO(epoll_wait(MUST(epoll_create1(0)), &event, 0, -1), EINVAL);
}

CASE(select_counts_its_timeout_down) {
  const Pair p = socket_pair();
  const size_t queued = fill(p.near);
  Task waiter([&] {
    fd_set writable;
    FD_ZERO(&writable);
    FD_SET(p.near, &writable);
    timeval limit{100, 0};
    // Old programs pass the limit on descriptors, with sets that are far smaller.
    EXPECT_EQ(select(1 << 20, nullptr, &writable, nullptr, &limit), 1);
    EXPECT_BELOW(limit.tv_sec, 100);
    EXPECT_AT_LEAST(limit.tv_sec, 90);
  });
  nap(5), drain(p.far, queued);
}

// A hang-up wakes every kind of wait, and is no exceptional condition.
CASE(select_for_exceptions_outlasts_a_hangup_and_sees_urgent_data) {
  const auto exceptions_on = [](int fd, int ms) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    timeval limit{0, ms * 1000L};
    return select(fd + 1, nullptr, nullptr, &set, &limit);
  };
  const Pair ended = pipe_pair(), p = tcp_pair();
  MUST(close(ended.far));
  const clock_t before = clock();
  EXPECT_EQ(exceptions_on(ended.near, 300), 0);
  EXPECT_BELOW(clock() - before, CLOCKS_PER_SEC / 10);
  Task waiter([&] { EXPECT_EQ(exceptions_on(p.near, 3000), 1); });
  MUST(send(p.far, "!", 1, MSG_OOB));
}

CASE(epoll_wait_sees_a_descriptor_that_is_added_meanwhile) {
  const int epoll = MUST(epoll_create1(0));
  epoll_event event{}, interest{EPOLLOUT | EPOLLET, {}};
  Task waiter([&] {
    EXPECT_EQ(epoll_wait(epoll, &event, 1, -1), 1);
    EXPECT_EQ(epoll_wait(epoll, &event, 1, 10), 0);
  });
  MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, socket_pair().near, &interest));
}
