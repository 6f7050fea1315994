// Descriptor state: whatever a runtime keeps per descriptor must stay invisible and fresh.
#include <sys/ioctl.h>

#include "../harness/descriptors.h"

// O_NONBLOCK reads back as the program set it, and takes effect both ways.
CASE(fd_getfl_shows_only_the_programs_flags) {
  Pair p = tcp_pair();
  expect_read_waits(p);
  EXPECT_EQ(fcntl(p.near, F_GETFL) & O_NONBLOCK, 0);
  set_nonblocking(p.near, true);
  EXPECT_EQ(fcntl(p.near, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
  EXPECT_EQ(get(p.near), error_text(EAGAIN));
  set_nonblocking(p.near, false);
  expect_read_waits(p);
}

// FIONBIO and SOCK_NONBLOCK are other spellings of the same flag.
CASE(fd_fionbio_and_sock_nonblock) {
  Pair p = tcp_pair();
  int on = 1, off = 0;
  MUST(ioctl(p.near, FIONBIO, &on));
  Stopwatch clock;
  EXPECT_EQ(get(p.near), error_text(EAGAIN));
  EXPECT_EQ(get(bound_socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK)), error_text(EAGAIN));
  EXPECT_BELOW(clock.ms(), kPromptMs);
  EXPECT_EQ(fcntl(p.near, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
  MUST(ioctl(p.near, FIONBIO, &off));
  expect_read_waits(p);
}

// The copy is a blocking socket in its own right and outlives the original.
CASE(fd_dupfd_cloexec) {
  Pair p = tcp_pair();
  const int copy = fcntl(p.near, F_DUPFD_CLOEXEC, 100);
  EXPECT_AT_LEAST(copy, 100);
  EXPECT_EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
  MUST(close(p.near));
  expect_read_waits({copy, p.far});
}

// A read in progress must never take data from the number's new owner. Linux lets
// it finish on the old socket; POSIX leaves that open, so EBADF passes as well.
CASE(fd_dup2_over_waited_number) {
  Pair old = tcp_pair(), fresh = tcp_pair();
  Task old_reader([&] {
    const std::string old_read = get(old.near);
    if (old_read != error_text(EBADF)) EXPECT_EQ(old_read, "old");
  });
  MUST(dup2(fresh.near, old.near));
  expect_read_waits({old.near, fresh.far});
  send(old.far, "old", 3, 0);
}

// The next owner of a number inherits no flag, timeout or registration.
CASE(fd_number_reused_after_close) {
  const int listener = listening_socket();
  Pair old = connected_pair(listener);
  expect_read_waits(old);
  set_timeout(old.near, SO_RCVTIMEO, 20);
  set_nonblocking(old.near, true);
  MUST(close(old.near));
  Pair fresh = connected_pair(listener);
  EXPECT_EQ(fresh.near, old.near);
  expect_read_waits(fresh, 100);
}

// fclose() closes the descriptor inside libc, where no close() hook sees it.
CASE(fd_number_reused_after_fclose) {
  Pair old = tcp_pair();
  expect_read_waits(old);
  set_timeout(old.near, SO_RCVTIMEO, 20);
  MUST(fclose(fdopen(old.near, "r")));
  const int file = temp_file("file");
  EXPECT_EQ(file, old.near);
  EXPECT_EQ(get(file), "file");
  MUST(fclose(fdopen(file, "r")));
  Pair fresh = socket_pair();
  EXPECT_EQ(fresh.near, old.near);
  expect_read_waits(fresh, 100);
}

CASE(fd_created_before_hooks_were_on) {
  Pair p{};
  without_hooks([&] { p = udp_pair(); });
  expect_read_waits(p);
}

// O_NONBLOCK is shared with a child, where cat would give up with EAGAIN.
CASE(fd_stays_blocking_in_exec_child) {
  Pair p = tcp_pair();
  expect_read_waits(p);
  const pid_t child = MUST(fork());
  if (child == 0) {
    dup2(p.near, 0), dup2(p.near, 1), close(2);
    execlp("cat", "cat", nullptr);
    _exit(127);
  }
  MUST(close(p.near));
  for (const std::string word : {"first", "second"}) {
    nap(100);
    put(p.far, word);
    EXPECT_EQ(drain(p.far, word.size()), word);
  }
}
