// A socket that is read again and again, which tempts a runtime to remember things about it.
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <csignal>

#include "../harness/descriptors.h"

// A read that waited would get the byte.
inline void expect_read_does_not_wait(Pair p) {
  Task reader([&] { EXPECT_EQ(get(p.near), error_text(EAGAIN)); });
  put(p.far, "x");
}

CASE(busy_socket_turns_non_blocking_in_each_way) {
  int on = 1;
  const std::function<void(int)> ways[] = {
      [](int fd) { set_nonblocking(fd, true); },
      [&](int fd) { MUST(ioctl(fd, FIONBIO, &on)); },
      [](int fd) { set_nonblocking(MUST(dup(fd)), true); },
      [](int fd) { std::thread(set_nonblocking, fd, true).join(); },
  };
  for (const auto& turn : ways) {
    const Pair p = busy(tcp_pair());
    turn(p.near);
    expect_read_does_not_wait(p);
  }
}

CASE(busy_socket_gets_and_loses_a_timeout) {
  const Pair p = busy(tcp_pair());
  for (int ms : {20, 120}) {
    set_timeout(p.near, SO_RCVTIMEO, 3000), busy(p), set_timeout(p.near, SO_RCVTIMEO, ms);
    Stopwatch clock;
    EXPECT_EQ(get(p.near), error_text(EAGAIN));
    EXPECT_AT_LEAST(clock.ms(), ms - kTickMs);
    EXPECT_BELOW(clock.ms(), kPromptMs);
  }
  set_timeout(p.near, SO_RCVTIMEO, 0);
  expect_read_waits(busy(p), 200);
}

CASE(busy_number_is_reused_in_each_way) {
  const std::function<void(int, int)> ways[] = {
      [](int fresh, int fd) { MUST(dup2(fresh, fd)); },
      [](int fresh, int fd) { MUST(dup3(fresh, fd, O_CLOEXEC)); },
      [](int fresh, int fd) { close(fd), fcntl(fresh, F_DUPFD, fd); },
      [](int fresh, int fd) { fclose(fdopen(fd, "r")), fcntl(fresh, F_DUPFD, fd); },
      [](int fresh, int fd) { close_range(fd, fd, 0), fcntl(fresh, F_DUPFD, fd); },
      [](int fresh, int fd) { closefrom(fd), fcntl(fresh, F_DUPFD, fd); },
      [](int fresh, int fd) { std::thread(dup2, fresh, fd).join(); },
  };
  for (const auto& replace : ways) {
    const Pair fresh = socket_pair(SOCK_STREAM | SOCK_NONBLOCK), old = busy(tcp_pair());
    replace(fresh.near, old.near);
    expect_read_does_not_wait({old.near, fresh.far});
  }
}

CASE(busy_socket_changes_where_no_hook_sees_it) {
  const Pair p = busy(tcp_pair()), fresh = tcp_pair();
  MUST(syscall(SYS_dup3, fresh.near, p.near, 0));
  busy({p.near, fresh.far});
  MUST(syscall(SYS_fcntl, p.near, F_SETFL, O_NONBLOCK));
  EXPECT_EQ(get(p.near), error_text(EAGAIN));
}

// After each of these a read is short, and yet the next must not wait for more to come.
CASE(busy_socket_has_more_after_a_short_read) {
  const auto expect_reads = [](Pair p, std::function<void()> send_all, std::string first,
                               std::string second) {
    busy(p);
    Task reader([&] {
      EXPECT_EQ(get(p.near), first);
      Task next([&] { EXPECT_EQ(get(p.near), second); });
      if (second != "") EXPECT_EQ(poll_one(p.near, POLLIN, 0) && !next.done(), false);
    });
    send_all();
  };
  const Pair fin = tcp_pair(), datagrams = udp_pair(), local = unix_pair();
  expect_reads(
      fin, [&] { put(fin.far, "a"), shutdown(fin.far, SHUT_WR); }, "a", "");
  expect_reads(
      datagrams, [&] { put(datagrams.far, "a"), put(datagrams.far, "b"); }, "a", "b");
  expect_reads(
      local, [&] { put_with_fd(local.far, "a", local.far), put(local.far, "b"); }, "a", "b");
}

CASE(busy_socket_stops_at_the_urgent_mark) {
  const Pair p = busy(tcp_pair());
  EXPECT_EQ(send(p.far, "ab!", 3, MSG_OOB), 3);
  put(p.far, "cd");
  EXPECT_EQ(get(p.near), "ab");
  EXPECT_EQ(get(p.near), "cd");
}

CASE(busy_socket_has_a_writer_and_a_poller_too) {
  const Pair p = busy(tcp_pair());
  const std::string data = pattern(8 << 20);
  Task reader([&] { EXPECT_EQ(get(p.near), "x"); });
  Task poller([&] { EXPECT_EQ(poll_one(p.near, POLLRDHUP), POLLRDHUP); });
  Task writer([&] { put(p.near, data); });
  EXPECT_EQ(drain(p.far, data.size()), data);
  put(p.far, "x");
  reader.join();
  busy(p);
  MUST(shutdown(p.far, SHUT_WR));
}

// Linux lets the read go on with the old socket. POSIX leaves that open, so EBADF passes as well.
CASE(busy_or_idle_socket_is_closed_under_its_reader) {
  for (const Pair p : {tcp_pair(), busy(tcp_pair())}) {
    Task reader([&] {
      const std::string result = get(p.near);
      if (result != error_text(EBADF)) EXPECT_EQ(result, "");
    });
    MUST(close(p.near));
    const Pair heir = socket_pair();
    put(heir.far, "not for the reader");
    MUST(close(p.far));
  }
}

// The usual way to stop a reader. The close takes the shutdown's event away again.
CASE(socket_is_shut_down_and_closed_by_another_thread_or_a_handler) {
  static int victim;
  static const auto stop = [](int) { shutdown(victim, SHUT_RDWR), close(victim); };
  signal(SIGUSR1, stop);
  for (const auto have_it_stopped :
       {+[] { std::thread(stop, 0).join(); }, +[] { void(raise(SIGUSR1)); }}) {
    victim = tcp_pair().near;
    Task reader([] { get(victim); }), poller([] { poll_one(victim, POLLIN); });
    have_it_stopped();
  }
}

// Each wait is short, so none of them gives a reason to look at the flags again.
CASE(busy_socket_turns_non_blocking_unseen_while_data_keeps_coming) {
  const Pair p = busy(tcp_pair());
  std::atomic<bool> has_failed{false};
  Task writer([&] {
    while (!has_failed) put(p.far, "x"), nap(10);
  });
  MUST(syscall(SYS_fcntl, p.near, F_SETFL, O_NONBLOCK));
  while (get(p.near) != error_text(EAGAIN)) continue;
  has_failed = true;
}

inline void expect_poll_wakes(Pair p) {
  Task waiter([&] { EXPECT_EQ(poll_one(p.near, POLLIN), POLLIN); });
  put(p.far, "ab");
  waiter.join();
  // What is left unread keeps it ready, although nothing new comes.
  for (const char* byte : {"a", "b"}) {
    EXPECT_EQ(poll_one(p.near, POLLIN), POLLIN);
    EXPECT_EQ(get(p.near, 1), byte);
  }
}

CASE(busy_descriptor_is_polled_read_and_replaced) {
  for (const Pair p : {tcp_pair(), pipe_pair()}) {
    const auto poll_often = [&](int far) {
      for (int i = 0; i < 4; ++i) expect_poll_wakes({p.near, far});
    };
    poll_often(p.far), busy(p), poll_often(p.far);
    EXPECT_EQ(poll_one(p.near, POLLIN, 5), 0);
    poll_often(p.far);
    const Pair seen = socket_pair(), unseen = socket_pair();
    MUST(dup2(seen.near, p.near));
    poll_often(seen.far);
    MUST(syscall(SYS_dup3, unseen.near, p.near, 0));
    poll_often(unseen.far);
    Task waiter([&] { EXPECT_EQ(poll_one(p.near, POLLIN | POLLRDHUP), POLLIN | POLLRDHUP); });
    MUST(shutdown(unseen.far, SHUT_WR));
  }
}

CASE(busy_stream_is_replaced_inside_the_c_library) {
  FILE* const child = popen("true", "w");
  const int fd = fileno(child);
  const Pair first = tcp_pair(), second = tcp_pair();
  MUST(dup2(first.near, fd));
  busy({fd, first.far});
  EXPECT_EQ(pclose(child) >= 0, true);
  EXPECT_EQ(fcntl(second.near, F_DUPFD, fd), fd);
  busy({fd, second.far});
  EXPECT_EQ(fileno(freopen("/dev/zero", "r", fdopen(fd, "r"))), fd);
  Task reader([&] { get(fd); });
  EXPECT_EQ(reader.done(), true);
}

CASE(busy_read_keeps_the_settings_that_it_began_with) {
  const Pair timed = tcp_pair(), patient = busy(tcp_pair());
  set_timeout(timed.near, SO_RCVTIMEO, 400), busy(timed);
  Task first([&] { EXPECT_EQ(get(timed.near), error_text(EAGAIN)); });
  Task second([&] { EXPECT_EQ(get(patient.near), "x"); });
  set_timeout(timed.near, SO_RCVTIMEO, 0), set_nonblocking(patient.near, true);
  first.join();
  put(patient.far, "x");
}

// Epoll still knows the saved file by this number.
CASE(number_gets_an_earlier_file_back_under_its_reader) {
  const Pair saved = tcp_pair(), stand_in = tcp_pair();
  const int fd = MUST(dup(saved.near));
  expect_read_waits({fd, saved.far});
  MUST(dup2(stand_in.near, fd));
  Task reader([&] { EXPECT_EQ(get(fd) == "saved", false); });
  MUST(dup2(saved.near, fd));
  put(saved.far, "saved"), put(stand_in.far, "stand-in");
}

CASE(number_is_not_closed_by_a_failed_call_or_by_a_child) {
  const Pair p = busy(tcp_pair());
  Task reader([&] { EXPECT_EQ(get(p.near), "x"); });
  EXPECT_ERRNO(dup2(999, p.near), EBADF);
  MUST(dup2(p.near, p.near));
  MUST(close_range(p.near, p.near, CLOSE_RANGE_CLOEXEC));
  if (vfork() == 0) close(p.near), _exit(0);
  nap(5), put(p.far, "x");
}
