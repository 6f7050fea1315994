// poll(): what it reports, when, and to whom.
#include "../harness/descriptors.h"

// The result counts entries, not distinct descriptors.
CASE(poll_counts_each_duplicate_entry) {
  Pair p = socket_pair();
  Task waiter([&] {
    pollfd fds[] = {{p.near, POLLIN, 0}, {p.near, POLLPRI, 0}, {p.near, POLLIN, 0}};
    EXPECT_EQ(poll(fds, 3, -1), 2);
    EXPECT_EQ(fds[0].revents, POLLIN);
    EXPECT_EQ(fds[1].revents, 0);
    EXPECT_EQ(fds[2].revents, POLLIN);
  });
  put(p.far, "x");
}

// A negative descriptor is skipped, and its stale revents is cleared.
CASE(poll_skips_negative_fds) {
  Pair p = socket_pair();
  Task waiter([&] {
    pollfd fds[] = {{-1, POLLIN, POLLERR}, {p.near, POLLIN, 0}, {-7, POLLOUT, POLLOUT}};
    EXPECT_EQ(poll(fds, 3, -1), 1);
    EXPECT_EQ(fds[0].revents, 0);
    EXPECT_EQ(fds[1].revents, POLLIN);
    EXPECT_EQ(fds[2].revents, 0);
  });
  put(p.far, "x");
}

CASE(poll_reports_closed_fd_as_invalid) {
  const int fd = renumber(socket_pair().near, 300);
  MUST(close(fd));
  EXPECT_EQ(poll_one(fd, POLLIN, 1000), POLLNVAL);
}

// epoll rejects regular files; poll calls them always ready.
CASE(poll_finds_regular_file_ready) {
  pollfd fds[] = {{socket_pair().near, POLLIN, 0}, {temp_file("x"), POLLIN | POLLOUT, 0}};
  EXPECT_EQ(poll(fds, 2, 1000), 1);
  EXPECT_EQ(fds[0].revents, 0);
  EXPECT_EQ(fds[1].revents, POLLIN | POLLOUT);
}

// Data does not satisfy a wait for POLLRDHUP; the peer's FIN does.
CASE(poll_reports_half_close) {
  Pair p = tcp_pair();
  Task waiter([&] { EXPECT_EQ(poll_one(p.near, POLLRDHUP, 1500), POLLRDHUP); });
  put(p.far, "x");
  nap(20);
  MUST(shutdown(p.far, SHUT_WR));
}

CASE(poll_reports_hangup_without_being_asked) {
  Pair p = pipe_pair();
  Task waiter([&] { EXPECT_EQ(poll_one(p.near, 0), POLLHUP); });
  MUST(close(p.far));
}

// Timeout 0 answers with the present state; timeout -1 waits for a change.
CASE(poll_zero_and_infinite_timeouts) {
  Pair p = socket_pair();
  EXPECT_EQ(poll_one(p.near, POLLIN, 0), 0);
  Task waiter([&] { EXPECT_EQ(poll_one(p.near, POLLIN, -1), POLLIN); });
  nap(100);
  EXPECT_EQ(waiter.done(), false);
  put(p.far, "x");
  EXPECT_EQ(poll_one(p.near, POLLIN, 0), POLLIN);
}

// A deadline is never rounded down, wherever in a millisecond the wait begins
// and however often other traffic wakes the loop.
CASE(poll_never_times_out_early) {
  Pair busy = socket_pair();
  std::atomic<bool> stop{false};
  std::thread traffic([&] {
    for (int i = 0; i < 20000 && !stop; ++i) put(busy.far, "x"), usleep(100);
    MUST(shutdown(busy.far, SHUT_WR));
  });
  Task listener([&] { drain(busy.near, 20001); });
  for (int round = 0; round < 20; ++round) {
    for (Stopwatch offset; offset.us() < round * 50;) continue;
    Stopwatch clock;
    EXPECT_EQ(poll(nullptr, 0, 3), 0);
    EXPECT_AT_LEAST(clock.us(), 3000);
  }
  stop = true;
  listener.join();
  traffic.join();
}

// Readiness lasts as long as the data stays unread, and no longer.
CASE(poll_is_level_triggered) {
  Pair p = socket_pair();
  Task waiter([&] {
    for (int i = 0; i < 3; ++i) EXPECT_EQ(poll_one(p.near, POLLIN, 1000), POLLIN);
    EXPECT_EQ(get(p.near), "x");
    EXPECT_EQ(poll_one(p.near, POLLIN, 30), 0);
  });
  put(p.far, "x");
}

CASE(poll_wakes_two_waiters_on_one_fd) {
  Pair p = socket_pair();
  Task first([&] { EXPECT_EQ(poll_one(p.near, POLLIN, 1500), POLLIN); });
  Task second([&] { EXPECT_EQ(poll_one(p.near, POLLIN, 1500), POLLIN); });
  put(p.far, "x");
}

// Each direction wakes its own waiter and leaves the other one waiting.
CASE(poll_reader_and_writer_share_one_fd) {
  Pair p = socket_pair();
  const size_t queued = fill(p.near);
  Task reader([&] { EXPECT_EQ(poll_one(p.near, POLLIN), POLLIN); });
  Task writer([&] { EXPECT_EQ(poll_one(p.near, POLLOUT, 1500), POLLOUT); });
  drain(p.far, queued);
  writer.join();
  EXPECT_EQ(reader.done(), false);
  put(p.far, "x");
}

CASE(poll_handles_fd_above_1024) {
  Pair p = socket_pair();
  const int fd = renumber(p.near, 1500);
  Task waiter([&] { EXPECT_EQ(poll_one(fd, POLLIN), POLLIN); });
  put(p.far, "x");
}
